//! `latqcd check` and `latqcd schema`, and the refusals for memory that a run shares with them.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::files::generate;
use crate::harness::{
    CHAIN, FREE, MESONS, ONE_RANK, Outcome, Scratch, backend, binary, list, read_json, real, skip,
};

/// `latqcd check` on a deck with these overrides and further options.
pub fn check(scratch: &Scratch, deck: &str, settings: &[&str], options: &[&str]) -> Outcome {
    let mut command = scratch.command(1);
    command.arg("check").args(scratch.arguments(deck, settings)).args(options);
    scratch.spawn(command.env("CUDA_VISIBLE_DEVICES", "-1")).finish()
}

pub fn preview(scratch: &Scratch, deck: &str, settings: &[&str], ranks: &str) -> Value {
    let outcome = check(scratch, deck, settings, &["--json", "--ranks", ranks]);
    serde_json::from_str(&outcome.ends_with(0).stdout).unwrap()
}

/// The counts of bytes in a refusal: what is needed, and what is available.
#[track_caller]
pub fn needed_and_available(outcome: &Outcome) -> [u128; 2] {
    outcome.ends_with(2).says_once("are available");
    let line = outcome.stderr.lines().find(|line| line.contains("are available")).unwrap();
    let words: Vec<_> = line.split(' ').collect();
    let counts =
        words.windows(2).filter(|two| two[1] == "bytes").map(|two| two[0].parse().unwrap());
    let [needed, available] = Vec::from_iter(counts)[..] else { panic!("{line}") };
    assert!(needed > available, "{line}");
    [needed, available]
}

fn ensemble(scratch: &Scratch) -> String {
    let file = generate(1).0;
    fs::create_dir(scratch.path("ens")).unwrap();
    for number in [9, 10, 11] {
        fs::write(scratch.path(&format!("ens/cfg.{number}")), &file).unwrap();
    }
    format!("gauge.files = 'ens/cfg.*'\n{MESONS}")
}

#[test]
fn a_check_shows_the_plan_the_grid_and_the_memory_and_writes_nothing() {
    let scratch = Scratch::new();
    let deck = ensemble(&scratch);
    let outcome = check(&scratch, &deck, &["run.backend=auto"], &["--ranks", "4"]);
    outcome.ends_with(0);
    for text in [
        "4 x 4 x 4 x 4",
        "ens/cfg.9 to ens/cfg.11: 3 ildg in 64 bits",
        "[1, 1, 2, 2]",
        "solving light from smeared",
        "cpu  host",
        "gpu  host",
        "device",
    ] {
        outcome.require(outcome.stdout.contains(text), &format!("it leaves out {text}"));
    }
    let entries = fs::read_dir(scratch.path("")).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["deck.toml", "ens", "stderr", "stdout"]);
}

#[test]
fn a_check_names_every_bad_header_as_a_run_does() {
    let scratch = Scratch::new();
    let deck = ensemble(&scratch);
    scratch.measure(ONE_RANK, CHAIN, &["lattice.size=[2,2,2,2]"], "cfg.1");
    fs::write(scratch.path("ens/cfg.12"), scratch.saved_configuration()).unwrap();
    let whole = fs::read(scratch.path("ens/cfg.10")).unwrap();
    fs::write(scratch.path("ens/cfg.10"), &whole[..whole.len() / 2]).unwrap();

    let checked = check(&scratch, &deck, &["run.output=new"], &[]);
    checked.ends_with(2).says("2 of 4").says("cfg.10").says("truncated").says("[2, 2, 2, 2]");
    let run = scratch.run(1, &deck, &["run.output=new"]);
    run.ends_with(2).says(&checked.stderr);
    assert!(!scratch.path("new").exists());
}

#[test]
fn a_check_refuses_an_output_folder_that_a_run_could_not_use() {
    let scratch = Scratch::new();
    let size = "lattice.size=[2,2,2,2]";
    fs::write(scratch.path("file"), "").unwrap();
    check(&scratch, CHAIN, &[size, "run.output=file/out"], &[]).ends_with(1).says("run.output");
    fs::create_dir(scratch.path("old")).unwrap();
    fs::write(scratch.path("old/results"), "").unwrap();
    check(&scratch, CHAIN, &[size, "run.output=old"], &[]).ends_with(1).says("old/results");

    scratch.measure(ONE_RANK, CHAIN, &[size], "cfg.1");
    let longer = preview(&scratch, CHAIN, &[size, "generate.configurations=3"], "1");
    assert_eq!([&longer["finished"], &longer["configurations"]], [1, 3]);
    check(&scratch, CHAIN, &[size, "generate.beta=6.1"], &[]).ends_with(2).says("generate.beta");
}

#[test]
fn a_lattice_past_32_bits_is_checked_without_its_memory() {
    let settings = ["lattice.size=[256,256,256,512]", "run.backend=gpu"];
    let found = preview(&Scratch::new(), CHAIN, &settings, "8192");
    assert_eq!(found["local"], json!([32, 32, 32, 32]));
    let links = 576.0 * 34f64.powi(4);
    assert!((links..1.2 * links).contains(&real(&found["memory"]["gpu"]["gpu_bytes"])), "{found}");
}

#[test]
fn a_job_too_large_for_the_machine_is_refused_with_its_bytes() {
    let scratch = Scratch::new();
    let refusal =
        |ranks, deck, setting| needed_and_available(&scratch.run(ranks, deck, &[setting]));
    let [alone, _] = refusal(1, FREE, "lattice.size=[120,120,120,120]");
    assert!(alone > 576 * 120u128.pow(4));
    assert_eq!(refusal(1, FREE, "lattice.size=[1024,1024,1024,1024]")[0], 576 << 40);
    refusal(2, FREE, "lattice.size=[120,120,120,240]");
    refusal(1, "[vector_test]", "vector_test.length=1099511627776");
    refusal(1, "[fill_test]", "fill_test.n=32");
    assert!(!scratch.path("out").exists());

    // The nodes of the job may be larger than the one that checks it.
    check(&scratch, FREE, &["lattice.size=[120,120,120,120]", "run.backend=cpu"], &[])
        .ends_with(0)
        .says("would be refused");
}

#[test]
fn the_ranks_of_a_node_share_its_memory() {
    let settings = ["lattice.size=[120,120,120,240]", "run.backend=cpu"];
    let scratch = Scratch::new();
    let each = preview(&scratch, FREE, &settings, "2")["memory"]["cpu"]["host_bytes"].as_u64();
    let [both, _] = needed_and_available(&scratch.run(2, FREE, &settings));
    assert_eq!(both, 2 * u128::from(each.unwrap()));
}

#[test]
fn a_limit_of_the_process_or_the_deck_refuses_the_job() {
    let scratch = Scratch::new();
    let size = "lattice.size=[24,24,24,24]";
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -v 1000000 && exec \"$0\" \"$@\""]).arg(binary());
    limited.args(scratch.arguments(FREE, &[size, "run.backend=cpu"])).current_dir(scratch.path(""));
    assert_eq!(needed_and_available(&scratch.spawn(&mut limited).finish())[1], 1_024_000_000);

    for limit in ["run.host_memory=10MB", "run.gpu_memory=10MB"] {
        let outcomes =
            [check(&scratch, FREE, &[size, limit], &[]), scratch.run(1, FREE, &[size, limit])];
        let [checked, run] = outcomes.map(|outcome| needed_and_available(&outcome));
        assert!(checked[1] == 10_000_000 && run[1] == 10_000_000);
    }
}

/// Jobs that each have another part at their peak.
const UNLIKE: [(&str, &str); 9] = [
    ("cfg.1", include_str!("decks/memory_multigrid.toml")),
    ("cfg.1", include_str!("decks/memory_hmc.toml")),
    ("cfg.1", include_str!("decks/memory_chain.toml")),
    ("hot", include_str!("decks/memory_hadrons.toml")),
    ("hot", include_str!("decks/memory_smeared.toml")),
    ("cold", include_str!("decks/memory_hisq.toml")),
    ("cfg.1", include_str!("decks/memory_hisq_sea.toml")),
    ("cold", include_str!("decks/memory_walls.toml")),
    ("cfg.1", include_str!("decks/memory_walls_sea.toml")),
];

/// With a limit, the CPU counts its fields as a GPU does.
#[test]
fn the_device_memory_that_is_predicted_is_taken_and_the_least_is_enough() {
    for (name, deck) in UNLIKE {
        let scratch = Scratch::new();
        let size = "lattice.size=[4,4,4,8]";
        let roomy = [size, "run.gpu_memory=1GiB", "lattice.force_halos=t"];
        let need = &preview(&scratch, deck, &roomy, "1")["memory"][backend()];
        let result = scratch.measure(ONE_RANK, deck, &roomy, name);
        let ratio = real(&need["gpu_bytes"]) / real(&result["run"]["peak_gpu_bytes"]);
        assert!((0.85..1.15).contains(&ratio), "{ratio} for\n{deck}");

        let least = format!("run.gpu_memory={}", need["least_gpu_bytes"]);
        scratch.measure(
            ONE_RANK,
            deck,
            &[&roomy[..], &[&least, "run.overwrite=true"]].concat(),
            name,
        );
    }
}

#[test]
#[ignore = "long"]
fn long_the_memory_of_large_jobs_is_predicted_within_15_percent() {
    for (name, deck) in UNLIKE {
        let scratch = Scratch::new();
        let need = &preview(&scratch, deck, &[], "1")["memory"][backend()];
        if backend() == "gpu" {
            // The prediction leaves out the compiler's memory.
            Scratch::new().measure(ONE_RANK, deck, &["run.threads=0"], name);
        }
        let result = scratch.measure(ONE_RANK, deck, &["run.threads=0"], name);
        for kind in ["host_bytes", "gpu_bytes"] {
            let (predicted, peak) =
                (real(&need[kind]), real(&result["run"][format!("peak_{kind}")]));
            println!("{name}: {kind} predicted {predicted}, measured {peak}");
            assert!((predicted - peak).abs() <= 0.15 * peak, "{kind} of\n{deck}");
        }
        assert!(real(&need["host_bytes"]).max(real(&need["gpu_bytes"])) > f64::from(1 << 30));
    }
}

#[test]
#[ignore = "long"]
fn long_the_memory_of_each_actions_operator_test_is_predicted_within_15_percent() {
    let cases = [
        ("wilson", "matpc", "single", 24),
        ("staggered", "matpc", "double", 24),
        ("hisq", "dslash", "double", 24),
        ("hisq", "matpc", "single", 24),
        ("domain_wall", "matpc", "single", 16),
        ("domain_wall", "mat", "double", 16),
    ];
    for (action, operator, precision, extent) in cases {
        let scratch = Scratch::new();
        let deck = format!(
            "lattice.size = [{extent}, {extent}, {extent}, 48]\n[[dslash_test]]\nrepeats = 1\n\
             action = '{action}'\noperator = '{operator}'\nprecision = '{precision}'"
        );
        let settings = ["run.backend=cpu", "run.threads=0"];
        let predicted =
            real(&preview(&scratch, &deck, &settings, "1")["memory"]["cpu"]["host_bytes"]);
        scratch.run(1, &deck, &settings).ends_with(0);
        let peak = real(&read_json(&scratch.path("out/tests.json"))["run"]["peak_host_bytes"]);
        println!("{action} {operator}: predicted {predicted}, measured {peak}");
        assert!((predicted - peak).abs() <= 0.15 * peak, "{predicted} for {peak}, of\n{deck}");
    }
}

#[test]
fn every_example_deck_passes_the_check() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("input");
    let Ok(entries) = fs::read_dir(&folder) else {
        return skip(&format!("the example decks: {} is absent", folder.display()));
    };
    let scratch = Scratch::new();
    scratch.measure(ONE_RANK, CHAIN, &["lattice.size=[4,4,4,8]"], "cfg.1");
    let mut checked = 0;
    for path in entries.map(|entry| entry.unwrap().path()) {
        let deck = fs::read_to_string(&path).unwrap();
        let mut settings = vec!["run.output=new"];
        let reads = deck.lines().any(|line| line.starts_with("file"));
        settings.extend(reads.then_some("gauge.file=out/configurations/cfg.1"));
        let found = preview(&scratch, &deck, &settings, "1");
        assert!(list(&found["plan"]).len() + list(&found["tests"]).len() > 0, "{path:?}");
        checked += 1;
    }
    assert!(checked >= 9);
}

#[test]
fn the_schema_is_json_with_descriptions_and_defaults() {
    let outcome = Scratch::new().latqcd(1, &["schema"]);
    let schema: Value = serde_json::from_str(&outcome.ends_with(0).stdout).unwrap();
    let quark = &schema["properties"]["quark"]["additionalProperties"]["properties"];
    let tolerance = &quark["solver"]["properties"]["tolerance"];
    assert!(tolerance["default"] == 1e-10 && tolerance["description"].is_string());
}
