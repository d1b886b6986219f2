//! The manual's commands, and what it shows them to print. Its Rust and Python run as doc tests.

use std::fs;

use respool::{Engine, InstructionSet};
use serde_json::Value;

use crate::support::{Folder, json, respool, stdout};

/// Each fenced block of a page: what follows its fence, and its text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

/// The manual rounds its numbers, and names the instruction set of its own machine.
fn is_shown_as(found: &Value, shown: &Value) -> bool {
    match (found, shown) {
        (Value::Object(found), Value::Object(shown)) => {
            let same =
                |key: &String| key == "instruction_set" || is_shown_as(&found[key], &shown[key]);
            found.keys().eq(shown.keys()) && found.keys().all(same)
        }
        _ => {
            found.as_f64().zip(shown.as_f64()).map_or(found == shown, |(a, b)| (a - b).abs() < 1e-5)
        }
    }
}

#[test]
fn every_command_runs() {
    let pages = fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|own| own == "md"));
    let (mut count, has_gpu) = (0, Engine::Gpu.is_available(InstructionSet::best()));
    for path in pages.chain(["README.md".into()]) {
        let (page, folder) =
            (fs::read_to_string(&path).unwrap().replace('\r', ""), Folder::with("empty", ""));
        let mut printed = None;
        for (kind, text) in blocks(&page) {
            let before = printed.take();
            match kind.split_once(' ').unwrap_or((kind, "")) {
                ("text", name) if !name.is_empty() => folder.write(name, text),
                ("json", _) => match before {
                    Some(found) => assert!(is_shown_as(&found, &json(text)), "{path:?}: {found}"),
                    None => {
                        assert_eq!(text.parse::<respool::ode::RunTape>().unwrap().to_string(), text)
                    }
                },
                ("sh", _) => {
                    for line in text.lines().map(|line| line.split(" #").next().unwrap()) {
                        let args = line
                            .strip_prefix("respool ")
                            .or(line.strip_prefix("cargo run --release -- "));
                        if let Some(args) = args.filter(|args| has_gpu || !args.contains("gpu")) {
                            printed = serde_json::from_str::<Value>(&stdout(folder.run(args))).ok();
                            count += 1;
                        }
                    }
                }
                _ => {}
            }
        }
    }
    assert!(count >= 9, "only {count} commands were found");
}

#[test]
fn the_readme_shows_what_its_example_prints() {
    let page = fs::read_to_string("README.md").unwrap().replace('\r', "");
    let (_, shown) = blocks(&page).find(|&(kind, _)| kind == "text").unwrap();
    // Without interest, the built-in call is the example's.
    let run = "run european --set rate=0 --scenarios 1e7 --seed 42 --sensitivities spot,vol";
    let moved = respool(&format!("{run} --set spot=110"));
    let delta = Vec::from_iter(moved.lines().nth(3).unwrap().split_whitespace().skip(2));
    let found = format!("{}delta at 110: {}\n", respool(run), delta.join(" ± "));
    assert_eq!(found.split_once('\n').unwrap().1, shown.split_once('\n').unwrap().1);
}
