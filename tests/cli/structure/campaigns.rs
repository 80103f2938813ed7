//! These measurements in an output folder: refusals, failures, growth and memory.

use std::fs;

use serde_json::json;

use super::SECTIONS;
use crate::check::{check, preview};
use crate::growth::stages;
use crate::harness::{Cluster, ONE_RANK, Scratch, assert_same, backend, list, real};

const BASE: &str = "
    lattice.size = [4, 4, 4, 8]
    gauge.start = 'hot'
    quark.l = { kappa = 0.1, csw = 1 }
    source.s.position = [0, 0, 0, 2]
    source.p = { type = 'momentum', momentum = [1, 0, 1, 1.5] }
";

/// `BASE` with these further lines.
fn deck(lines: &str) -> String {
    format!("{BASE}\n{lines}")
}

const NUCLEON: &str = "[[three_point]]\nquarks = ['l', 'l', 'l']\nsource = 's'\nseparations = 3\n";
const PION: &str = "[[three_point]]\nquarks = ['l', 'l']\nsource = 's'\nseparations = 3\n";

#[test]
fn impossible_requests_are_refused_before_any_work() {
    let closed = deck("").replace("source.p", "# source.p");
    let open = |lines: &str| format!("lattice.time_boundary = 'open'\n{closed}\n{lines}");
    for (deck, setting, cause) in [
        (deck(NUCLEON), "three_point.0.separations=[2,8]", "past the lattice's 8 time slices"),
        (open(NUCLEON), "three_point.0.separations=5", "open boundary at t = 7"),
        (open(NUCLEON), "source.s.position=random", "a source at t = 6"),
        (
            deck(&NUCLEON.replace('3', "6")),
            "quark.l.boundary=[1,1,1,0]",
            "Dirichlet boundary after t = 7",
        ),
        (
            deck("vertices = [{ quark = 'l', source = 'p' }]"),
            "source.p.smear={width=1,steps=2}",
            "p is smeared",
        ),
        (deck(NUCLEON), "three_point.0.channels=pion", "no three-point channel `pion`"),
        (deck(NUCLEON), "three_point.0.insertions=quark", "takes \"u\" and \"d\""),
        (deck(NUCLEON), "three_point.0.operators='gt W_z5'", "longer than the 4 sites along z"),
        (deck(NUCLEON), "three_point.0.operators='g5gt'", "unknown operator"),
        (deck(NUCLEON), "three_point.0.source=p", "fills all time slices"),
        (deck(NUCLEON), "three_point.0.to=m", "no quark is called `m`"),
        (deck(PION), "three_point.0.diquark=upper", "a meson has no diquark"),
        (deck(PION), "three_point.0.quarks=l", "found 1"),
        (
            deck(&format!("{PION}to = 'm'\noperators = 'conserved'")),
            "quark.m={kappa=0.1,twist=[1,0,0,0]}",
            "different links",
        ),
        (deck("distillation.vectors = 3"), "distillation.vectors=193", "only 192 vectors"),
        (
            open("distillation.vectors = 3"),
            "distillation.quarks=['l','l']",
            "from 1 to 6, not on 0",
        ),
        (
            open("eigenvalues = [{ quark = 'l', count = 800 }]"),
            "lattice.size=[2,2,2,8]",
            "only 576 eigenvalues",
        ),
        (
            deck("loops = [{ quark = 'l', noise = 1 }]"),
            "loops.0.spacing=[1,5,1,1]",
            "past the 4 sites along y",
        ),
        (
            deck("vertices = [{ quark = 'l', source = 'p' }]"),
            "source.p.momentum=[1,0,1,1]",
            "such as 1.5",
        ),
        (
            deck("vertices = [{ quark = 'l', source = 'p' }]"),
            "vertices.0.outgoing=s",
            "s is a point source",
        ),
        (deck(PION), "quark.l.solver.deflation=10", "only CG is deflated"),
    ] {
        let scratch = Scratch::new();
        check(&scratch, &deck, &[setting], &[]).ends_with(2).says(cause);
        scratch.run(1, &deck, &[setting]).ends_with(2).says(cause);
        assert!(!scratch.path("out").exists());
    }
}

#[test]
fn a_fixing_or_an_eigensolve_that_does_not_converge_stores_nothing() {
    for (lines, cause) in [
        (
            "gauge_fixing = { gauge = 'landau', max_iterations = 3 }\nwilson_loops.max = [1, 1]",
            "raise max_iterations",
        ),
        (
            "eigenvalues = [{ quark = 'l', count = 2, tolerance = 1e-18 }]",
            "the eigenpairs did not converge",
        ),
    ] {
        let scratch = Scratch::new();
        scratch.run(2, &deck(lines), &["lattice.size=[2,2,2,8]"]).ends_with(1).says(cause);
        assert!(!scratch.result_path("hot").exists());
    }
}

#[test]
fn a_folder_grows_by_what_it_lacks_and_keeps_its_gauge() {
    let first = deck(&format!(
        "gauge_fixing = {{ gauge = 'landau', tolerance = 1e-4 }}
         distillation = {{ vectors = 2, quarks = ['l', 'l'] }}
         vertices = [{{ quark = 'l', source = 'p' }}]
         {PION}"
    ));
    let more =
        ["distillation.times=[0,5]", "three_point.0.separations=[3,4]", "gauge_fixing.save=nersc"];
    let (grown, fresh) = (Scratch::new(), Scratch::new());
    grown.measure(ONE_RANK, &first, &[], "hot");
    let outcome = grown.run(2, &first, &more);
    let solves = stages(outcome.ends_with(0), "solving");
    assert!(
        solves.len() == 4
            && solves.iter().all(|stage| !stage.contains("t = 0") && !stage.contains("at 3")),
        "{solves:?}"
    );

    let saving = [&more[..], &["distillation.save=true"]].concat();
    let [a, b] = [&grown, &fresh].map(|scratch| scratch.measure(ONE_RANK, &first, &saving, "hot"));
    assert_same(
        &json!(SECTIONS.map(|key| &a[key])),
        &json!(SECTIONS.map(|key| &b[key])),
        "the grown folder",
    );
    assert_eq!(list(&a["distillation"]["files"]).len(), 8 + 1 + 2);

    // A file that is lost comes back with the same bytes.
    let lost = grown.path("out/distillation/hot/vectors.t6.h5");
    let bytes = fs::read(&lost).unwrap();
    fs::remove_file(&lost).unwrap();
    assert!(stages(grown.run(2, &first, &saving).ends_with(0), "solving").is_empty());
    assert_eq!(fs::read(lost).unwrap(), bytes);

    grown.run(1, &first, &["gauge_fixing.gauge=coulomb"]).ends_with(2).says("gauge_fixing.gauge");
    grown.run(1, &first, &["distillation.vectors=3"]).ends_with(2).says("distillation.vectors");
    let saved = "gauge.file = 'out/gauge_fixed/nersc/hot'\nrun.output = 'again'\ngauge_fixing = { gauge = 'landau', tolerance = 1e-4 }";
    assert!(grown.run(1, saved, &[]).ends_with(0).stdout.contains(" 0 iterations"));
}

#[test]
fn a_folder_keeps_the_noise_and_the_gauge_of_its_rows() {
    let cold = |lines: &str| deck(lines).replace("'hot'", "'cold'");
    let scratch = Scratch::new();
    let loops = cold("loops = [{ quark = 'l', noise = 1 }]");
    scratch.run(1, &loops, &[]).ends_with(0);
    scratch.run(1, &loops, &["run.seed=2"]).ends_with(2).says("run.seed");
    scratch
        .run(1, &loops, &["gauge_fixing.gauge=landau"])
        .ends_with(2)
        .says("gauge_fixing")
        .says("with `loops`");

    let scratch = Scratch::new();
    scratch.run(1, &cold("gauge_fixing.gauge = 'coulomb'"), &[]).ends_with(0);
    let wall = cold("source.w.type = 'wall'\nmesons = [{ quarks = ['l', 'l'], source = 'w' }]");
    scratch.run(1, &wall, &[]).ends_with(2).says("gauge_fixing").says("with `source.w`");
    check(&scratch, &cold("vertices = [{ quark = 'l', source = 'p' }]"), &["run.output=new"], &[])
        .ends_with(0)
        .says("unless the links are in Landau gauge");
}

#[test]
fn noisy_rows_go_on_in_a_folder_that_has_gained_a_gauge() {
    let chain = |lines: &str| {
        let generate =
            "generate = { beta = 6, thermalize = 1, separation = 1, configurations = 2 }";
        deck(&format!("{generate}\n{lines}"))
    };
    let noisy = chain(
        "source.z.type = 'z2'
         mesons = [{ quarks = ['l', 'l'], source = 'z' }]
         loops = [{ quark = 'l', noise = 1 }]",
    );
    let wall = chain(
        "gauge_fixing = { gauge = 'coulomb', tolerance = 1e-2 }
         source.w.type = 'wall'
         mesons = [{ quarks = ['l', 'l'], source = 'w' }]",
    );
    let (grown, fresh) = (Scratch::new(), Scratch::new());
    grown.run(1, &noisy, &["generate.configurations=1"]).ends_with(0);
    grown.run(1, &wall, &[]).ends_with(0);
    let [a, b] = [&grown, &fresh].map(|scratch| scratch.measure(ONE_RANK, &noisy, &[], "cfg.2"));
    assert_same(&a["loops"], &b["loops"], "the loops");
    assert_eq!(list(&a["mesons"]).len(), 2);
    assert!(list(&a["mesons"]).contains(&b["mesons"][0]));
    grown.report();
}

#[test]
fn rows_with_smeared_links_are_read_again() {
    let deck =
        deck(&format!("{PION}operators = 'gt W_z1'\nlinks = {{ type = 'stout', rho = 0.1 }}"));
    let scratch = Scratch::new();
    scratch.run(1, &deck, &[]).ends_with(0);
    assert!(stages(scratch.run(1, &deck, &[]).ends_with(0), "solving").is_empty());
    scratch.latqcd(1, &["report", "out"]).ends_with(0);
}

#[test]
fn distillation_in_two_bases_is_not_averaged() {
    let scratch = Scratch::new();
    for n in [1, 2] {
        let settings = [
            format!("distillation.vectors={n}"),
            format!("run.output=v{n}"),
            format!("run.seed={n}"),
        ];
        scratch.run(1, &deck(""), &settings.each_ref().map(String::as_str)).ends_with(0);
    }
    scratch.latqcd(1, &["report", "v1", "v2"]).ends_with(2).says("distillation.vectors");
}

#[test]
fn a_stand_in_card_gives_the_bits_of_the_cpu() {
    let Some(cluster) = Cluster::new() else { return };
    let deck = deck(&format!(
        "gauge_fixing = {{ gauge = 'landau', tolerance = 1e-2 }}
         distillation = {{ vectors = 2, quarks = ['l', 'l'] }}
         vertices = [{{ quark = 'l', source = 'p' }}]
         eigenvalues = [{{ quark = 'l', count = 1, tolerance = 0.1 }}]
         loops = [{{ quark = 'l', noise = 2, operators = ['gt D_x', 'conserved_t'] }}]
         {NUCLEON}operators = ['gzg5', 'gt W_z1']"
    ));
    let small = ["lattice.size=[2,2,2,4]", "quark.l.solver={tolerance=1e-3,precision='single'}"];
    let (card, cpu) = (Scratch::new(), Scratch::new());
    cluster.run(&card, &deck, &small).ends_with(0);
    cpu.run(1, &deck, &[small[0], small[1], "run.backend=cpu"]).ends_with(0);
    let [a, b] = [card, cpu].map(|scratch| scratch.result("hot"));
    assert_same(
        &json!(SECTIONS.map(|key| &a[key])),
        &json!(SECTIONS.map(|key| &b[key])),
        "the card",
    );
}

/// With a limit, the CPU counts its fields as a GPU does.
#[test]
fn the_memory_that_is_predicted_is_taken_and_the_least_is_enough() {
    for lines in [
        format!("sink.k.smear = {{ width = 1, steps = 2 }}\n{NUCLEON}sink = 'k'\ninsertions = 'd'\noperators = 'gt D_x'"),
        "gauge_fixing = { gauge = 'coulomb', tolerance = 0.1 }".into(),
        "eigenvalues = [{ quark = 'l', count = 14, tolerance = 0.1 }]".into(),
        "loops = [{ quark = 'l', noise = 1, dilution = ['spin', 'colour'], operators = 'conserved_x' }]".into(),
        "distillation.vectors = 12".into(),
        "distillation = { vectors = 3, quarks = ['l', 'l'] }".into(),
        "vertices = [{ quark = 'l', source = 'p' }]".into(),
    ] {
        let scratch = Scratch::new();
        let deck = deck(&lines);
        let roomy = ["lattice.size=[8,8,8,8]", "quark.l.solver.tolerance=1e-3", "run.gpu_memory=1GiB"];
        let need = &preview(&scratch, &deck, &roomy, "1")["memory"][backend()];
        let ratio = real(&need["gpu_bytes"]) / real(&scratch.measure(ONE_RANK, &deck, &roomy, "hot")["run"]["peak_gpu_bytes"]);
        assert!((0.85..1.15).contains(&ratio), "{ratio} for\n{lines}");
        let least = format!("run.gpu_memory={}", need["least_gpu_bytes"]);
        Scratch::new().measure(ONE_RANK, &deck, &[roomy[0], roomy[1], &least], "hot");
    }
}
