//! The library as its users call it.

use std::sync::Arc;

use crate::gauge::tests::on_cpu;
use crate::*;

fn quark() -> Quark {
    let links = Some(LinkSmearing::new(Scheme::Stout { rho: 0.1 }, 1, false));
    Quark { kappa: Some(0.11), csw: 1.0, links, ..Quark::default() }
}

fn refusal<T>(outcome: Result<T, JobError>) -> String {
    outcome.err().expect("it is refused").to_string()
}

#[test]
fn applying_the_operator_undoes_a_solve() {
    let miss = on_cpu([4; 4], |lattice| {
        let links = Arc::new(Gauge::hot(lattice, Key::new(1, "links", "")).unwrap());
        let inverter = Inverter::new(&links, &quark()).unwrap();
        let mut b = Spinor::zero(lattice);
        b.0.iter_mut().for_each(|part| part.fill_with_noise(Key::new(2, "b", ""), 0).unwrap());
        let back = inverter.apply(&inverter.solve(&b).unwrap()).unwrap();
        assert!(refusal(inverter.solve(&QuarkField::new(lattice, 6))).contains("24 reals"));
        let numbers = |field: &Spinor| field.0[0].to_view().unwrap().read(<[f64]>::to_vec).unwrap();
        numbers(&back).iter().zip(numbers(&b)).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
    });
    // The residual is 10⁻¹⁰ of a norm below 100.
    assert!(0.0 < miss && miss < 1e-8, "{miss}");
}

#[test]
fn parameters_that_a_deck_would_refuse_are_refused() {
    on_cpu([2, 2, 2, 4], |lattice| {
        let cold = || Gauge::cold(lattice).unwrap();
        let links = Arc::new(cold());
        assert!(refusal(Inverter::new(&links, &Quark::default())).contains("`kappa` and `mass`"));
        assert!(
            refusal(Inverter::new(&links, &Quark { csw: f64::NAN, ..quark() })).contains("finite")
        );
        assert!(refusal(links.flow(FlowAction::Wilson, 0.5)).contains("0.15"));
        assert!(refusal(links.flow(FlowAction::Symanzik, 0.1)).contains("stable up to 0.09"));
        assert!(refusal(links.flow(FlowAction::Zeuthen, 0.02)).contains("rectangles"));
        let inverter = Inverter::new(&links, &quark()).unwrap();
        let at =
            |t| inverter.propagator(&Source { position: [0, 0, 0, t].into(), ..Source::default() });
        assert!(refusal(at(4)).contains("outside the lattice"));
        let [a, b] = [0, 1].map(|t| at(t).unwrap());
        assert!(refusal(mesons([&a, &b], "pion", &[[0; 3]])).contains("one source"));
        assert!(refusal(mesons([&a, &a], "poin", &[[0; 3]])).contains("did you mean `pion`?"));
        assert!(
            refusal(MarkovChain::heatbath(cold(), GaugeAction::Iwasaki, 2.6, 1))
                .contains("extents")
        );
    });
}

#[test]
fn the_twisted_mass_tells_the_heavy_quarks_of_a_hyperon() {
    on_cpu([2, 2, 2, 4], |lattice| {
        let links = Arc::new(Gauge::cold(lattice).unwrap());
        let [light, strange] = [0.1, 0.3].map(|mu| {
            let quark = Quark {
                action: QuarkAction::TwistedMass,
                mass: Some(0.1),
                mu: Some(mu),
                ..Quark::default()
            };
            Inverter::new(&links, &quark).unwrap().propagator(&Source::default()).unwrap()
        });
        let contract = |channel: &str| {
            let options: BaryonOptions =
                params::parse(&format!("channels = ['{channel}']")).unwrap();
            options.contract([&light, &strange, &strange])
        };
        assert_eq!(contract("xi").unwrap().channels[0].0, "xi");
        assert!(refusal(contract("sigma")).contains("do not make the sigma"));
    });
}

#[test]
fn an_update_leaves_the_links_of_an_inverter_alone() {
    on_cpu([2, 2, 2, 4], |lattice| {
        let options = params::parse("steps = 8\nsea = [{ quark = 'l', flavours = 2 }]").unwrap();
        let cold = || Gauge::cold(lattice).unwrap();
        for chain in [
            MarkovChain::heatbath(cold(), GaugeAction::Wilson, 5.6, 1),
            MarkovChain::hmc(cold(), (GaugeAction::Wilson, 5.6), &options, &[("l", quark())], 1),
        ] {
            let mut chain = chain.unwrap();
            let inverter = Inverter::new(chain.links(), &quark()).unwrap();
            let pion = || {
                let propagator = inverter.propagator(&Source::default()).unwrap();
                mesons([&propagator; 2], "pion", &[[0; 3]]).unwrap()
            };
            let (before, update) = (pion(), chain.update().unwrap());
            assert!(update.accepted && update.plaquette < 0.9, "{update:?}");
            assert!(update.delta_h.is_none_or(|delta| delta.abs() < 0.01), "{update:?}");
            assert_eq!(pion(), before);
        }
    });
}

#[test]
fn saved_links_are_loaded_with_their_bits() {
    let folder = tempfile::tempdir().unwrap();
    on_cpu([4, 2, 2, 4], |lattice| {
        let (links, path) =
            (Gauge::hot(lattice, Key::new(1, "", "")).unwrap(), folder.path().join("u"));
        links.save(&path, Format::Nersc).unwrap();
        let loaded = Gauge::load(&path, &Ranks(comm::single()), lattice.device()).unwrap();
        assert!(loaded.export().unwrap() == links.export().unwrap());
    });
}
