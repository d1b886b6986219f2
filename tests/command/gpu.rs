//! The gpu engine's drivers and its cache, each case in a process of its own.
#![cfg(target_os = "linux")]

use std::{
    env, fs,
    io::{self, Write},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Command, Output},
    sync::OnceLock,
};

use respool::{Engine, InstructionSet, models::Model};
use serde_json::Value;

use crate::support::{Folder, assert_refused, command, json, respool, stdout};

/// Says so if a test is skipped for lack of `what`, and in CI fails.
fn have(it: bool, what: &str) -> bool {
    if !it {
        assert!(env::var_os("RESPOOL_REQUIRE_GPU").is_none(), "there is no {what}");
        let test = std::thread::current();
        // Not `eprintln!`, which the harness hides when a test passes.
        _ = writeln!(io::stderr(), "skipped: {}, which needs {what}", test.name().unwrap());
    }
    it
}

fn have_a_device() -> bool {
    have(Engine::Gpu.is_available(InstructionSet::best()), "a CUDA or OpenCL device")
}

/// Builds a mock as a shared library, under each of these names. Gives their folder.
fn build(source: &str, headers: &Path, names: &[&str]) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(source);
    _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    let mut compiler = Command::new("c++");
    compiler.args(["-std=c++17", "-shared", "-fPIC", "-I"]).arg(headers);
    compiler.arg(format!("tests/command/{source}.cpp")).arg("-o").arg(folder.join("mock.so"));
    stdout(compiler.output().unwrap());
    names.iter().for_each(|name| symlink("mock.so", folder.join(name)).unwrap());
    folder
}

/// A machine whose only devices are mock cards.
struct Mock(Folder, &'static Path);

impl Mock {
    fn cuda() -> Option<Self> {
        static BUILT: OnceLock<PathBuf> = OnceLock::new();
        let headers =
            PathBuf::from(env::var_os("RESPOOL_NVRTC").unwrap_or_default()).join("../include");
        let found = ["cuda.h", "nvrtc.h"].iter().all(|header| headers.join(header).exists());
        have(found, "CUDA's headers beside RESPOOL_NVRTC").then(|| {
            let build = || build("mock_cuda", &headers, &["libcuda.so.1", "libnvrtc.so.13"]);
            Self(Folder::with("log", ""), BUILT.get_or_init(build))
        })
    }

    fn run(&self, settings: &[(&str, &str)], args: &str) -> Output {
        let mut command = command(self.0.0.path(), args);
        command.env("LD_LIBRARY_PATH", self.1).env("RESPOOL_NVRTC", self.1).env("MOCK_LOG", "log");
        command.env("RESPOOL_CACHE", "cache").env("OCL_ICD_VENDORS", self.0.0.path());
        command.envs(settings.iter().copied()).output().unwrap()
    }

    fn numbers(&self, settings: &[(&str, &str)], args: &str) -> Value {
        numbers(&stdout(self.run(settings, &format!("{args} --engine gpu --format json"))))
    }

    /// How often the log has this line. It starts again.
    fn take(&self, line: &str) -> usize {
        let log = String::from_utf8(self.0.read("log")).unwrap();
        self.0.write("log", "");
        log.lines().filter(|own| *own == line).count()
    }

    fn cached(&self) -> Vec<PathBuf> {
        fs::read_dir(self.0.0.path().join("cache"))
            .unwrap()
            .map(|file| file.unwrap().path())
            .collect()
    }
}

/// A report without the name of its device.
fn numbers(report: &str) -> Value {
    let mut report = json(report);
    report.as_object_mut().unwrap().remove("device").unwrap();
    report
}

#[test]
fn devices_lists_the_one_that_a_run_names() {
    if !have_a_device() {
        return;
    }
    let listed = json(&respool("devices --format json"));
    let mut devices = listed["devices"].as_array().unwrap().iter();
    let device = devices.find(|device| device["unusable"].is_null()).unwrap();
    let (number, name) = (&device["number"], device["name"].as_str().unwrap());
    assert!(respool("devices").contains(&format!("{number}  {name}")));
    let report = json(&respool(&format!(
        "run asian --scenarios 500 --engine gpu --device {number} --format json"
    )));
    assert!(report["engine"] == "gpu" && report["device"].as_str().unwrap().starts_with(name));
    assert!(respool("check european").contains(&format!("gpu on {name}")));
}

#[test]
fn nvrtc_compiles_each_built_in_model_without_spills() {
    let found =
        Folder::with("empty", "").run("inspect black-scholes --format nvrtc").status.success();
    for model in Model::ALL.iter().take(if have(found, "NVRTC") { usize::MAX } else { 0 }) {
        let log = respool(&format!("inspect {model} --format nvrtc --architecture sm_90"));
        assert!(log.contains("'run_program' for 'sm_90'") && !log.contains("warning"), "{log}");
        let mut spills = log.lines().filter(|line| line.contains("spill"));
        assert!(spills.all(|line| line.contains(" 0 bytes spill stores")), "{log}");
    }
}

#[test]
fn cuda_and_opencl_give_the_same_bits() {
    let Some(mock) = Mock::cuda().filter(|_| have_a_device()) else { return };
    for run in [
        "run localvol --scenarios 1002 --sampler sobol --antithetic --distributions price",
        "run heston --scenarios 333 --gamma spot --precision f32",
        "run black-scholes",
        // Long enough for a kernel of its own.
        "run asian --scenarios 6e4",
    ] {
        let expected = numbers(&respool(&format!("{run} --engine gpu --format json")));
        assert_eq!(mock.numbers(&[], run), expected, "{run}");
    }
    mock.0.write("rows.csv", "spot,vol\n90,0.1\n100,0.2\n110,0.3\n");
    let batch =
        |engine| stdout(mock.run(&[], &format!("batch black-scholes rows.csv --engine {engine}")));
    assert!(batch("gpu") == batch("auto") || InstructionSet::best() == InstructionSet::Portable);
}

#[test]
fn several_cards_share_a_run_and_change_no_bit() {
    let Some(mock) = Mock::cuda() else { return };
    let (cards, run) = ([("MOCK_CARDS", "2")], "run european --scenarios 1e6");
    let alone = mock.numbers(&cards, &format!("{run} --device 1"));
    assert_eq!(mock.take("launch on 0"), 0);
    for card in ["launch on 0", "launch on 1"] {
        assert_eq!(mock.numbers(&cards, &format!("{run} --device 0,1")), alone);
        assert!(mock.take(card) > 0);
    }
    let table = stdout(mock.run(&cards, "run european --engine gpu --device 1,0"));
    assert!(table.contains("gpu engine on Mock A (cuda) and Mock B (cuda)"), "{table}");
}

#[test]
fn waves_shrink_to_the_memory_that_is_free() {
    let Some(mock) = Mock::cuda() else { return };
    let run = "run localvol --scenarios 9000";
    let (expected, launches) = (mock.numbers(&[], run), mock.take("launch on 0"));
    assert_eq!(mock.numbers(&[("MOCK_FREE", "1500000")], run), expected);
    assert!(mock.take("launch on 0") > 10 * launches);
    let gpu = format!("{run} --engine gpu");
    let refusal = mock.run(&[("MOCK_FREE", "400000")], &gpu);
    assert_refused(refusal, "on Mock A (cuda), the least that a launch takes");
    assert_refused(mock.run(&[("MOCK_FREE", "100")], &gpu), "the program does not fit in memory");
}

#[test]
fn kernels_are_compiled_once_and_again_if_their_files_are_damaged() {
    let Some(mock) = Mock::cuda() else { return };
    let run = "run european --scenarios 1000";
    let expected = mock.numbers(&[], run);
    assert_eq!((mock.take("compile"), mock.cached().len()), (2, 2));
    assert_ne!(mock.numbers(&[], &format!("{run} --set spot=90 --seed 3")), expected);
    assert_eq!(mock.take("compile"), 0);

    let [first, second] = &*mock.cached() else { unreachable!() };
    let mut flipped = fs::read(second).unwrap();
    *flipped.last_mut().unwrap() ^= 1;
    // One is cut short and one has a wrong bit. Then one holds the other's kernel.
    for (damage, count) in [
        (vec![(first, b"respoolK".to_vec()), (second, flipped)], 2),
        (vec![(first, fs::read(second).unwrap())], 1),
    ] {
        damage.into_iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
        assert_eq!((mock.numbers(&[], run), mock.take("compile")), (expected.clone(), count));
    }
    assert_eq!((mock.numbers(&[], run), mock.take("compile")), (expected.clone(), 0));

    // A cache that cannot be made is done without.
    assert_eq!(mock.numbers(&[("RESPOOL_CACHE", "log/under-a-file")], run), expected);
}

#[test]
fn what_stops_a_card_is_named_and_nothing_runs_on_the_cpu() {
    let Some(mock) = Mock::cuda() else { return };
    let run = "run european --engine gpu";
    for (setting, cause) in [
        (
            ("MOCK_FAIL", "nvrtcCompileProgram"),
            "does not compile:\nNVRTC_ERROR_COMPILATION\nthe mock was",
        ),
        (("MOCK_FAIL", "cuLaunchKernel"), "on Mock A (cuda): cuLaunchKernel gave error 719"),
        (("MOCK_CARDS", "0"), "there is no device: NVIDIA's driver does not start"),
        (("MOCK_DRIVER", "11080"), "the driver is for CUDA 11"),
        (("MOCK_DRIVER", "12040"), "has no libnvrtc.so.12"),
    ] {
        assert_refused(mock.run(&[setting], run), cause);
    }
    let (three, too_old) = ([("MOCK_CARDS", "3")], "NVRTC 13.0 does not compile for sm_61");
    assert_refused(mock.run(&three, &format!("{run} --device 2")), too_old);
    assert!(stdout(mock.run(&three, "devices")).contains(&format!("cannot be used: {too_old}")));
    assert_refused(
        mock.run(&[], &format!("{run} --device 1")),
        "there is no device 1: 0 is Mock A",
    );
    assert_refused(mock.run(&[], "run european --device 0"), "choose the gpu engine too");

    // Nor does PoCL stand in for a card that cannot be used.
    let beside_pocl = [("RESPOOL_NVRTC", "nowhere"), ("OCL_ICD_VENDORS", "/etc/OpenCL/vendors")];
    let listed = json(&stdout(mock.run(&beside_pocl, "devices --format json")));
    if listed["devices"][1]["is_cpu"] == true {
        assert_refused(mock.run(&beside_pocl, run), "device 0, Mock A (cuda), cannot be used");
    }
}

#[test]
fn a_card_without_f64_is_listed_and_refused() {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    if !have(Path::new("/usr/include/CL/cl.h").exists(), "OpenCL's headers") {
        return;
    }
    let built = BUILT.get_or_init(|| build("mock_opencl", Path::new("."), &["libOpenCL.so.1"]));
    let (mock, no_cuda) = (Mock(Folder::with("log", ""), built), [("CUDA_VISIBLE_DEVICES", "")]);
    assert!(stdout(mock.run(&no_cuda, "devices")).contains("cannot be used: it has no f64"));
    let single = mock.run(&no_cuda, "run european --engine gpu --precision f32");
    assert_refused(single, "device 0, Single (opencl), cannot be used: it has no f64");
}

#[test]
fn without_a_driver_only_the_gpu_engine_is_refused() {
    let folder = Folder::with("empty", "");
    let run = |args| {
        let mut command = command(folder.0.path(), args);
        command.env("OCL_ICD_VENDORS", folder.0.path()).env("CUDA_VISIBLE_DEVICES", "");
        command.output().unwrap()
    };
    assert!(stdout(run("devices")).starts_with("There is no device.\nnote: NVIDIA's driver"));
    assert_refused(
        run("run european --engine gpu"),
        "the gpu engine cannot run here: there is no device",
    );
    assert!(!stdout(run("check european")).contains("gpu"));
}
