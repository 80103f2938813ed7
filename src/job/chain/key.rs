//! The key of a new chain, which with the seed selects its random numbers.
//!
//! Chains that share their random numbers stay correlated for ever, even at different couplings. So
//! the key depends on the name, the start and the action. How the chain is tuned, cut into
//! configurations or measured does not enter. A chain that has begun keeps the key that it stored.

use sha2::{Digest, Sha256};

use crate::deck::{Deck, Links};
use crate::quarks::{CloverTerm, Factor, Quark};

/// The key of a deck's chain on a lattice of this size. A start from a file has its `fingerprint`.
pub fn of(deck: &Deck, size: [usize; 4], fingerprint: Option<&str>) -> String {
    let chain = deck.generate.as_ref().expect("the deck has a chain");
    let start = match deck.links() {
        Some(Links::Start(start)) => start.to_string(),
        _ => fingerprint.expect("a new chain has read its file").to_owned(),
    };
    let mut sea: Vec<_> = deck
        .sea()
        .into_iter()
        .map(|(name, flavours)| sea_quark(&deck.quarks[name], flavours))
        .collect();
    sea.sort();
    let mut description = vec![
        serde_json::json!([
            chain.name,
            start,
            size,
            deck.lattice.time_boundary,
            chain.action,
            chain.beta,
            sea
        ])
        .to_string(),
    ];
    // The rest enters only where it is used, so that a new key of the deck changes no chain without it.
    let factors = deck.factors().into_iter().filter(|&(_, factor)| factor != Factor::Sign);
    description.extend(factors.map(|(_, factor)| format!("{}", serde_json::json!(factor))));
    description.extend(
        [("c1", chain.c1), ("cg", chain.cg)]
            .iter()
            .filter_map(|(key, x)| Some(format!("{key} {}", (*x)?))),
    );
    let hash = Sha256::digest(description.concat());
    format!("{:032x}", u128::from_be_bytes(hash.as_chunks().0[0]))
}

fn sea_quark(quark: &Quark, flavours: usize) -> String {
    let Quark { csw, boundary, twist, cf, anisotropy, links, mu, epsilon, clover, .. } = quark;
    let wilson =
        serde_json::json!([flavours, quark.m0(), csw, boundary, twist, cf, anisotropy, links]);
    if !quark.is_wilson() {
        let Quark { action, u0, naik_epsilon, m5, ls, b, c, .. } = quark;
        return serde_json::json!([wilson, action, u0, naik_epsilon, m5, ls, b, c]).to_string();
    }
    let is_plain = !quark.is_twisted() && *clover == CloverTerm::Linear;
    (if is_plain { wilson } else { serde_json::json!([wilson, mu, epsilon, clover]) }).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    const DECK: &str = "
        lattice.size = [4, 4, 4, 4]
        gauge.start = 'cold'
        quark.l.kappa = 0.1
        [generate]
        algorithm = 'hmc'
        beta = 5.5
        thermalize = 4
        separation = 2
        configurations = 5
        hmc.sea = [{ quark = 'l', flavours = 2 }]";

    fn key(settings: &[&str]) -> String {
        let settings: Vec<_> = settings.iter().map(ToString::to_string).collect();
        let deck = Deck::parse(DECK, "", &settings).unwrap();
        of(&deck, deck.lattice.size.unwrap(), Some("nh-1"))
    }

    /// A deck without a folder must give the same chain in every release.
    #[test]
    fn keys_stay_what_they_are() {
        assert_eq!(key(&[]), "1f842a9ba98e5899369f74468948afc2");
        assert_eq!(
            key(&["quark.l.links={type='stout',rho=0.1}", "quark.l.csw=1"]),
            "a4ca246937169b9205ff23a7a8cb47c0"
        );
    }

    #[test]
    fn the_start_and_the_action_change_the_key_and_the_tuning_does_not() {
        for other in [
            "generate.name=b",
            "gauge.start=hot",
            "gauge.file=cfg",
            "lattice.size=[4,4,4,8]",
            "lattice.time_boundary=open",
            "generate.action=iwasaki",
            "generate.beta=5.6",
            "generate.hmc.sea.0.flavours=1",
            "quark.l.kappa=0.11",
            "quark.l.csw=1",
            "quark.l.clover=exponential",
            "quark.l={kappa=0.1,action='twisted_mass',mu=0.1}",
            "generate.c1=-0.2",
            "generate.hmc.sea.0.regulator={kind=2,mu=0.01}",
            "quark.l.links={type='stout',rho=0.1}",
        ] {
            assert_ne!(key(&[other]), key(&[]), "{other}");
        }
        for same in [
            "generate.thermalize=9",
            "generate.separation=9",
            "generate.hmc.steps=3",
            "generate.hmc.sea.0.hasenbusch=[0.1]",
            "quark.l.solver.method=cg",
            "flow.time=1",
        ] {
            assert_eq!(key(&[same]), key(&[]), "{same}");
        }
    }
}
