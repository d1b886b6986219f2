//! A report as text.

use std::fmt;

use super::{Estimate, Report};

impl Estimate {
    /// The value to six digits, or to the error's second if that is finer, and the error to two.
    fn cells(self) -> [String; 2] {
        let Some(error) = self.std_error else { return [digits(self.value, 6), "n/a".into()] };
        let resolved = if error > 0.0 { magnitude(self.value) - magnitude(error) + 2 } else { 0 };
        // An error in the last few digits is only rounding.
        [
            digits(self.value, if (6..=14).contains(&resolved) { resolved } else { 6 }),
            digits(error, 2),
        ]
    }
}

fn magnitude(number: f64) -> i32 {
    if number == 0.0 { 0 } else { number.abs().log10().floor() as i32 }
}

fn digits(number: f64, digits: i32) -> String {
    match magnitude(number) {
        _ if number == 0.0 => "0".into(),
        size @ -6..12 => format!("{number:.*}", (digits - 1 - size).max(0) as usize),
        _ => format!("{number:.*e}", digits as usize - 1),
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [value, error] = match f.precision() {
            Some(places) => [Some(self.value), self.std_error]
                .map(|x| x.map_or("n/a".into(), |x| format!("{x:.places$}"))),
            None => self.cells(),
        };
        write!(f, "{value} ± {error}")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![(String::new(), ["value".into(), "std error".into()])];
        for (output, (name, estimate)) in self.outputs().enumerate() {
            rows.push((name.into(), estimate.cells()));
            rows.extend(
                self.gradient_of(output).map(|(input, e)| (format!("  d/d {input}"), e.cells())),
            );
        }
        let width = |cell: fn(&(String, [String; 2])) -> &String| {
            rows.iter().map(|row| cell(row).chars().count()).max().unwrap_or(0).min(80)
        };
        let (names, values, errors) =
            (width(|row| &row.0), width(|row| &row.1[0]), width(|row| &row.1[1]));

        let plural = if self.scenarios == 1 { "" } else { "s" };
        let draws =
            if self.draws_given { "draws given".into() } else { format!("seed {}", self.seed) };
        write!(
            f,
            "{} scenario{plural}, {draws}, {} engine on {}",
            self.scenarios, self.engine, self.instruction_set
        )?;
        f.write_str(self.precision.choose("", ", in f32"))?;
        rows.iter().try_for_each(|(name, [value, error])| {
            write!(f, "\n{name:<names$}  {value:>values$}  {error:>errors$}")
        })
    }
}
