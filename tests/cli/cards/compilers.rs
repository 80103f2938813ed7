//! Cards, drivers and versions of NVRTC that do not suit each other.

use std::fs;

use super::UNIT_LINKS;
use crate::harness::{Cluster, Outcome, Scratch, skip};

/// Runs a deck under `auto`, and returns the back end that it took.
#[track_caller]
fn backend_of_auto(cluster: &Cluster, scratch: &Scratch) -> (String, Outcome) {
    let _ = fs::remove_dir_all(scratch.path("out"));
    let outcome = cluster.run(scratch, UNIT_LINKS, &["run.backend=auto"]);
    outcome.ends_with(0);
    let result = scratch.result("cold");
    (result["run"]["backend"].as_str().unwrap().into(), outcome)
}

#[track_caller]
fn assert_usable(cluster: &Cluster, nvrtc: &str) {
    let scratch = Scratch::new();
    let info = cluster.info(&scratch);
    info.ends_with(0).require(info.stdout.contains(&format!("NVRTC  {nvrtc}")), "another NVRTC");
    assert_eq!(backend_of_auto(cluster, &scratch).0, "gpu");
}

/// `info`, `auto` and `gpu` all say that the card cannot be used, with each of these words.
#[track_caller]
fn assert_unusable(cluster: &Cluster, scratch: &Scratch, words: &[&str]) {
    let has_all = |line: &str| words.iter().all(|word| line.contains(word));
    let says = |text: &str, label| text.lines().any(|line| line.contains(label) && has_all(line));

    let info = cluster.info(scratch);
    info.ends_with(0).require(says(&info.stdout, "warning:"), "it does not warn");
    info.require(!info.stdout.contains("staged can be used"), "it offers a transport");
    let (backend, auto) = backend_of_auto(cluster, scratch);
    auto.require(backend == "cpu" && says(&auto.stderr, "WARN"), "it does not warn");
    let forced = cluster.run(scratch, UNIT_LINKS, &[]);
    forced.ends_with(1).require(says(&forced.stderr, "error:"), "it does not explain");
}

#[test]
fn a_v100_or_an_older_driver_gets_nvrtc_12_or_the_advice_to_get_it() {
    let Some(cluster) = Cluster::new() else { return };
    for machine in [cluster.cards(&[70]), cluster.with("STAND_IN_DRIVER", 12040)] {
        assert_usable(&machine.nvrtc(&[13, 12]), "12.");
        let advice = ["NVRTC 13.", "nvidia-cuda-nvrtc-cu12", "LATQCD_NVRTC="];
        assert_unusable(&machine, &Scratch::new(), &advice);
        assert_usable(&machine.with("LATQCD_NVRTC", machine.nvrtc_path(12).display()), "12.");
    }
}

#[test]
fn a_named_nvrtc_that_fails_is_passed_over_with_a_warning() {
    let Some(cluster) = Cluster::new() else { return };
    let v100 = cluster.cards(&[70]).nvrtc(&[12]);
    for named in [cluster.nvrtc_path(13), "absent.so".into()] {
        let (backend, outcome) =
            backend_of_auto(&v100.with("LATQCD_NVRTC", named.display()), &Scratch::new());
        outcome.says_once("in place of LATQCD_NVRTC").require(backend == "gpu", "it takes the CPU");
    }
}

#[test]
fn the_builtins_are_found_beside_a_named_nvrtc_and_missed_despite_the_cache() {
    let Some(cluster) = Cluster::new() else { return };
    let scratch = Scratch::new();
    let builtins = "libnvrtc-builtins.so.13.99";
    for name in ["libnvrtc.so.13", builtins] {
        fs::copy(cluster.nvrtc_path(13).with_file_name(name), scratch.path(name)).unwrap();
    }
    let cluster = cluster.nvrtc(&[]).with("LATQCD_NVRTC", scratch.path("libnvrtc.so.13").display());
    let cluster = cluster.with("LATQCD_LOG", "debug");
    let (backend, first) = backend_of_auto(&cluster, &scratch);
    first.says("compiled the kernel trial").require(backend == "gpu", "it takes the CPU");
    let (_, second) = backend_of_auto(&cluster, &scratch);
    second.require(!second.stderr.contains("compiled the kernel"), "it compiles again");

    fs::remove_file(scratch.path(builtins)).unwrap();
    assert_unusable(&cluster, &scratch, &[builtins, "nvidia-cuda-nvrtc==13"]);
}

#[test]
fn a_real_nvrtc_needs_only_its_path() {
    let Some(cluster) = Cluster::new() else { return };
    let Ok(path) = std::env::var("LATQCD_NVRTC") else {
        return skip("a_real_nvrtc_needs_only_its_path: LATQCD_NVRTC is not set");
    };
    let cluster = cluster.nvrtc(&[]).with("STAND_IN_REAL_CUBINS", 1).with("LATQCD_LOG", "debug");
    let info = cluster.with("LATQCD_NVRTC", path).info(&Scratch::new());
    info.ends_with(0).says("compiled the kernel trial");
    info.require(
        info.stdout.contains("GPU 0") && !info.stderr.contains("WARN"),
        "it does not serve",
    );
}

#[test]
fn other_unusable_cards_are_named_with_their_remedy() {
    let Some(cluster) = Cluster::new() else { return };
    let cluster = cluster.nvrtc(&[12, 13]);
    for (machine, words) in [
        (cluster.cards(&[60]), ["sm_60", "V100"]),
        (cluster.with("STAND_IN_DRIVER", 11080), ["CUDA 11.8", "update the driver"]),
        (cluster.with("STAND_IN_BUSY", 1), ["cannot be opened", "EXCLUSIVE_PROCESS"]),
        (cluster.with("STAND_IN_INIT", 803), ["DRIVER_MISMATCH", "nvidia-smi"]),
        (cluster.nvrtc(&[]), ["no NVRTC works", "nvidia-cuda-nvrtc==13"]),
    ] {
        assert_unusable(&machine, &Scratch::new(), &words);
    }
}

#[test]
fn a_machine_without_a_card_gets_no_warning() {
    let Some(cluster) = Cluster::new() else { return };
    let (backend, outcome) = backend_of_auto(&cluster.seeing(&[""]), &Scratch::new());
    outcome.says("INFO taking the CPU").require(backend == "cpu", "it has found a card");
}
