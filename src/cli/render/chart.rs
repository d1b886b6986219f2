//! Ladders and histograms as SVG.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use plotters::{coord::Shift, prelude::*};

use crate::{Distribution, Estimate, Ladder, Report, Shock};

const WIDTH: u32 = 900;
const HEIGHT: u32 = 480;
const FONT: &str = "sans-serif";
const COLOURS: [RGBColor; 6] = [
    RGBColor(31, 105, 170),
    RGBColor(217, 115, 13),
    RGBColor(38, 140, 90),
    RGBColor(190, 50, 60),
    RGBColor(120, 85, 170),
    RGBColor(100, 100, 100),
];
/// The half-width of a 95% interval, in standard errors.
const INTERVAL: f64 = 1.96;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

fn draw(panels: usize, paint: impl FnOnce(&[Area]) -> Result<()>) -> Result<String> {
    let mut svg = String::new();
    {
        let page =
            SVGBackend::with_string(&mut svg, (WIDTH, HEIGHT * panels as u32)).into_drawing_area();
        page.fill(&WHITE)?;
        paint(&page.split_evenly((panels, 1)))?;
        page.present()?;
    }
    Ok(svg)
}

fn frame<'a, 'b>(area: &'a Area<'b>, title: &str) -> ChartBuilder<'a, 'static, SVGBackend<'b>> {
    let mut builder = ChartBuilder::on(area);
    builder.caption(title, (FONT, 20)).margin(24).x_label_area_size(40).y_label_area_size(80);
    builder
}

/// The range of an axis for these numbers. `plotters` can place ticks only if the range is wide
/// compared with the rounding of its ends.
fn span(numbers: impl Iterator<Item = f64>) -> Result<Range<f64>> {
    let (low, high) =
        numbers.fold((f64::MAX, f64::MIN), |(low, high), x| (low.min(x), high.max(x)));
    let size = low.abs().max(high.abs());
    ensure!(size < 1e150, "the numbers are too large to draw");
    let margin = if size < 1e-150 { 1.0 } else { (0.04 * (high - low)).max(1e-9 * size) };
    Ok(low - margin..high + margin)
}

/// A tick's label, without the rounding error that stepping along the axis leaves.
fn tick(x: &f64) -> String {
    let x: f64 = format!("{x:.10e}").parse().unwrap_or(*x);
    if x == 0.0 || (1e-5..1e10).contains(&x.abs()) {
        (x + 0.0).to_string()
    } else {
        format!("{x:e}")
    }
}

/// The change in `number` along the last of the `axes`, with a series for each choice of the
/// others.
pub fn ladder(ladder: &Ladder, number: &str, axes: &[Vec<Shock>], joined: bool) -> Result<String> {
    let unknown =
        || format!("the ladder has no number `{number}`, such as `price` or `d_price/d_spot`");
    let place =
        ladder.base().estimates().position(|(name, _)| name == number).with_context(unknown)?;
    let interval = |(_, Estimate { value, std_error, .. })| {
        [-INTERVAL, 0.0, INTERVAL].map(|side| value + side * std_error.unwrap_or(0.0))
    };
    let changes = ladder.rungs().iter().filter_map(|rung| rung.change.estimates().nth(place));
    let changes = Vec::from_iter(changes.map(interval));
    let (along, others) = axes.split_last().context("there are no shocks")?;
    let series = Shock::grid(others)?;

    draw(1, |areas| {
        let title = format!("Change in {number}, with 95% intervals");
        let heights = span(changes.iter().flatten().copied().chain([0.0]))?;
        let mut chart =
            frame(&areas[0], &title).build_cartesian_2d(-1..along.len() as i32, heights)?;
        let label = |&x: &i32| along.get(x as usize).map(Shock::to_string).unwrap_or_default();
        let longest = along.iter().map(|shock| shock.to_string().len()).max().unwrap_or(1);
        chart
            .configure_mesh()
            .max_light_lines(1)
            .light_line_style(TRANSPARENT)
            .x_labels((110 / longest.max(1)).clamp(3, along.len() + 2))
            .x_label_formatter(&label)
            .y_label_formatter(&tick)
            .draw()?;
        for ((shock, changes), colour) in
            series.iter().zip(changes.chunks(along.len())).zip(COLOURS.iter().cycle())
        {
            let points = || (0..).zip(changes);
            if joined {
                chart.draw_series(LineSeries::new(points().map(|(x, y)| (x, y[1])), colour))?;
            }
            let bars = points().map(|(x, &[low, mean, high])| {
                ErrorBar::new_vertical(x, low, mean, high, colour.filled(), 6)
            });
            chart
                .draw_series(bars)?
                .label(shock.to_string())
                .legend(|(x, y)| PathElement::new([(x, y), (x + 16, y)], colour.stroke_width(2)));
        }
        if !others.is_empty() {
            let mut legend = chart.configure_series_labels();
            legend
                .position(SeriesLabelPosition::UpperMiddle)
                .background_style(WHITE.mix(0.8))
                .draw()?;
        }
        Ok(())
    })
}

/// A panel for each distribution.
pub fn histograms(report: &Report) -> Result<String> {
    draw(report.distributions().len(), |areas| {
        report
            .distributions()
            .zip(areas)
            .try_for_each(|((name, own), area)| histogram(name, own, area))
    })
}

fn histogram(name: &str, distribution: &Distribution, area: &Area) -> Result<()> {
    let edges = distribution.edges(60);
    let bins = distribution.histogram(&edges)?;
    let tallest = bins.iter().map(|bin| bin.share.value).fold(0.0, f64::max);
    let title = format!("{name}, with mean {}", distribution.mean());
    let mut chart =
        frame(area, &title).build_cartesian_2d(span(edges.into_iter())?, 0.0..1.05 * tallest)?;
    let mut mesh = chart.configure_mesh();
    mesh.max_light_lines(1)
        .light_line_style(TRANSPARENT)
        .y_desc("share of scenarios")
        .x_label_formatter(&tick)
        .y_label_formatter(&tick)
        .draw()?;
    let bars = bins.iter().map(|bin| [(bin.from, 0.0), (bin.to, bin.share.value)]);
    chart.draw_series(bars.map(|corners| Rectangle::new(corners, COLOURS[0].mix(0.8).filled())))?;
    Ok(())
}
