//! Domain-wall quarks in whole jobs.

use serde_json::json;

use crate::actions::small_form;
use crate::harness::{ONE_RANK, Scratch, assert_same, iterations, list, real, values};
use crate::records::meet_records_of_actions;
use crate::staggered::assert_close_mesons;
use crate::structure::row;

#[test]
#[ignore = "needs the reference data"]
fn data_domain_wall_quarks_give_the_correlators_of_the_records() {
    meet_records_of_actions(5, |quark| quark["action"] == "domain_wall");
}

const WALLS: &str = "
    lattice.size = [2, 4, 2, 6]
    gauge.start = 'hot'
    quark.d = { action = 'domain_wall', mass = 0.1, m5 = 1.8, ls = 4, b = 1.5, c = 0.5, solver.tolerance = 1e-12 }
    quark.w = { mass = 0.3, csw = 1, solver.tolerance = 1e-12 }
    source.s = { position = [1, 0, 1, 2] }
    mesons = [{ quarks = ['d', 'd'], source = 's', channels = ['pion', 'j5q'] }]
";

#[test]
fn they_mix_with_wilson_quarks_in_every_contraction_on_any_ranks() {
    let settings = [
        "sink.wide.smear={width=1.5,steps=4}",
        "mesons=[{quarks=[['d','w'],['w','d']],source='s',sink=['point','wide']}]",
        "baryons=[{quarks=['d','w','d'],source='s'}]",
        "loops=[{quark='d',noise=2,operators=['1','g5']}]",
    ];
    let [one, three] =
        [ONE_RANK, [1, 1, 1, 3]].map(|grid| Scratch::new().measure(grid, WALLS, &settings, "hot"));
    for section in ["mesons", "baryons", "loops"] {
        assert_same(&three[section], &one[section], section);
    }
    let [a, b] = [["d", "w"], ["w", "d"]]
        .map(|quarks| values(row(&one["mesons"], &json!({"quarks": quarks, "sink": "wide"}))));
    a.into_iter()
        .zip(b)
        .for_each(|(a, b)| assert!((a - b.conj()).norm() < 1e-12 * a.norm() && a.norm() > 0.0));
}

#[test]
fn a_saved_propagator_gives_its_mesons_again_and_fits_no_other_mass() {
    let scratch = Scratch::new();
    let plain = "mesons.0.channels=['pion','rho_x']";
    let saved = scratch.measure(
        ONE_RANK,
        WALLS,
        &[plain, "propagators=[{quark='d',source='s',save='scidac'}]"],
        "hot",
    );
    let load = [
        plain,
        "propagators=[{quark='d',source='s',load='out/propagators/d/s/hot.0.scidac'}]",
        "run.overwrite=true",
    ];
    assert_close_mesons(&scratch.measure(ONE_RANK, WALLS, &load, "hot"), &saved);
    let heavier = scratch.run(1, WALLS, &[&load[..], &["quark.d.mass=0.2"]].concat());
    heavier.says("hot.0.scidac: it misses the Dirac equation");
}

#[test]
fn deflation_saves_iterations_and_changes_no_meson() {
    let small = "lattice.size=[2,2,2,4]";
    let plain = Scratch::new().measure(ONE_RANK, WALLS, &[small], "hot");
    let deflated =
        Scratch::new().measure(ONE_RANK, WALLS, &[small, "quark.d.solver.deflation=60"], "hot");
    assert_close_mesons(&deflated, &plain);
    let [few, many] = [&deflated, &plain].map(iterations);
    assert!(few < 0.7 * many, "{few} and {many}");
}

#[test]
fn what_has_no_meaning_for_domain_wall_quarks_is_refused_by_name() {
    for (settings, complaint) in [
        (&["quark.d.ls=5"][..], "an even number"),
        (&["quark.d.b=[1,2]"], "ls = 4"),
        (&["quark.d={action='domain_wall',mass=0.1}"], "`m5` and `ls`"),
        (&["quark.d.b=0", "quark.d.c=0"], "singular"),
        (&["quark.d.b=1", "quark.d.c=-1"], "b + c must be above 0"),
        (&["quark.d.b5=1.5"], "did you mean `b`?"),
        (&["quark.d.solver.method=bicgstab"], "bicgstab"),
        (&["lattice.time_boundary=open"], "open boundaries"),
        (&["mesons.0.quarks=['d','w']"], "j5q"),
        (&["source.s.type=corner_wall"], "staggered"),
        (&["eigenvalues=[{quark='d',count=2}]"], "domain_wall"),
        (&["loops=[{quark='d',noise=2,operators='conserved_t'}]"], "domain_wall"),
    ] {
        Scratch::new().run(1, WALLS, settings).ends_with(2).says(complaint);
    }
}

#[test]
fn the_report_gives_a_residual_mass_that_falls_with_the_distance_of_the_walls() {
    let deck = "
        lattice.size = [2, 2, 2, 16]
        gauge.start = 'cold'
        generate = { beta = 6.2, thermalize = 20, separation = 2, configurations = 12, save = 'none' }
        quark.near = { action = 'domain_wall', mass = 0.2, m5 = 1.6, ls = 4 }
        quark.far = { action = 'domain_wall', mass = 0.2, m5 = 1.6, ls = 8 }
        source.s = {}
        mesons = [{ quarks = [['near', 'near'], ['far', 'far']], source = 's', channels = ['pion', 'j5q'] }]
    ";
    let scratch = Scratch::new();
    scratch.run(1, deck, &[]).ends_with(0);
    let report = scratch.report();
    let [near, far] = ["near", "far"].map(|quark| {
        let entry = |channel: &str| {
            row(&report["masses"], &json!({"channel": channel, "quarks": [quark, quark]}))
        };
        let [pion, j5q] =
            ["pion", "j5q"].map(|channel| real(&entry(channel)["correlator"]["value"][6]));
        let residual = real(&entry("m_res")["value"]);
        assert!(
            (residual - j5q / pion).abs() < 3.0 * real(&entry("m_res")["error"]),
            "{residual} for {}",
            j5q / pion
        );
        residual
    });
    assert!(0.0 < far && far < 0.5 * near, "{far} and {near}");
    assert!(
        list(&report["critical_kappa"]).is_empty() && list(&report["decay_constants"]).len() == 2
    );
}

#[test]
fn the_domain_wall_deck_runs_on_a_small_lattice() {
    let settings = ["light", "strange"]
        .map(|name| format!("quark.{name}={{action='domain_wall',mass=0.3,m5=1.2,ls=2}}"));
    let deck = include_str!("../../input/domain_wall_sea.toml");
    let (_, result) = small_form(deck, "cfg.2", &settings.each_ref().map(String::as_str));
    let names = Vec::from_iter(list(&result["chain"]["terms"]).iter().map(|term| &term["name"]));
    assert_eq!(names, ["gauge", "light", "strange"]);
    assert!(result["weights"].is_null());
}
