//! The names of the operators ψ̄ K ψ that three-point functions and loops insert.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::channel::gammas;
use super::quark::Quark;
use crate::gauge::LinkSmearing;
use crate::lattice::AXES;
use crate::measure::Bilinear;
use crate::params::{Checked, Fault, OneOrMore, Rule, keep_distinct, quote};

/// The most links of a Wilson line.
const LONGEST_LINE: i32 = 256;

/// A bilinear, with its name in the results.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(into = "String")]
pub struct Operator {
    pub name: String,
    pub bilinear: Bilinear,
}

impl From<Operator> for String {
    fn from(operator: Operator) -> Self {
        operator.name
    }
}

impl Operator {
    /// The sixteen without links.
    pub fn local() -> Vec<Self> {
        Self::named("local").expect("it is a name")
    }

    /// Those that one name of a deck stands for.
    fn named(name: &str) -> Option<Vec<Self>> {
        let words = Vec::from_iter(name.split_whitespace());
        let axis = |text: &str| AXES.iter().position(|&axis| text.starts_with(axis));
        let conserved = |mu: usize| Self {
            name: format!("conserved_{}", AXES[mu]),
            bilinear: Bilinear::Conserved { mu },
        };
        let mut currents = Vec::from_iter((0..4).map(conserved));
        currents.retain(|current| words == ["conserved"] || words == [&current.name]);
        let (&matrix, rest) = words.split_first()?;
        let mut all = currents;
        for (name, gamma) in gammas().filter(|&(name, _)| [name, "local"].contains(&matrix)) {
            let [word] = rest else {
                all.extend(
                    rest.is_empty()
                        .then(|| Self { name: name.into(), bilinear: Bilinear::Local(gamma) }),
                );
                continue;
            };
            if let Some(along) = word.strip_prefix("D_").filter(|along| along.len() == 1) {
                let bilinear = Bilinear::Derivative { gamma, mu: axis(along)? };
                all.push(Self { name: format!("{name} {word}"), bilinear });
                continue;
            }
            let line = word.strip_prefix("W_")?;
            let (mu, lengths) = (axis(line)?, &line[1..]);
            let (first, last) = lengths.split_once("..").unwrap_or((lengths, lengths));
            let length = |text: &str| {
                text.parse().ok().filter(|n| (-LONGEST_LINE..=LONGEST_LINE).contains(n))
            };
            all.extend((length(first)?..=length(last)?).map(|length| Self {
                name: format!("{name} W_{}{length}", AXES[mu]),
                bilinear: Bilinear::Line { gamma, mu, length },
            }));
        }
        (!all.is_empty()).then_some(all)
    }

    /// Refuses a Wilson line that is longer than a lattice of this size.
    pub fn fit(operators: &[Self], size: [usize; 4]) -> Checked<()> {
        for Self { name, bilinear } in operators {
            if let &Bilinear::Line { mu, length, .. } = bilinear
                && length.unsigned_abs() as usize > size[mu]
            {
                let message = format!(
                    "the line of `{name}` is longer than the {} sites along {}",
                    size[mu], AXES[mu]
                );
                return Err(Fault::at("operators", message));
            }
        }
        Ok(())
    }

    /// Refuses one that has no meaning for this `quark`. Of all sixteen without links, staggered quarks take
    /// only the first.
    pub fn suit(operators: &[Self], quark: &Quark) -> Checked<()> {
        let is_conserved =
            |operator: &&Self| matches!(operator.bilinear, Bilinear::Conserved { .. });
        if let Some(Self { name, .. }) =
            operators.iter().find(is_conserved).filter(|_| quark.is_domain_wall())
        {
            return Err(Fault::new(format!("`{name}` is the current of Wilson quarks, and is not conserved for domain_wall ones"))
                .help("take the local currents"));
        }
        match operators.iter().find(|operator| operator.name != "1") {
            Some(Self { name, .. }) if operators != Self::local() => quark
                .require_spin(&format!("operator `{name}`"))
                .map_err(|fault| fault.help("their loop has the operator \"1\"")),
            _ => Ok(()),
        }
    }

    /// Of `operators` that [suit](Self::suit) a `quark`, those that are measured for it.
    pub fn of_quark<'a>(operators: &'a [Self], quark: &Quark) -> &'a [Self] {
        if quark.is_staggered() { &operators[..1] } else { operators }
    }

    /// A warning if a `table` has `links` that none of its operators takes.
    pub fn unused_links(
        operators: &[Self],
        links: Option<LinkSmearing>,
        table: &str,
    ) -> Option<String> {
        (links.is_some() && !operators.iter().any(Self::has_links))
            .then(|| format!("the `links` of [[{table}]] serve only derivatives and Wilson lines, and it has none"))
    }

    /// Whether it takes the `links` of its table.
    pub fn has_links(&self) -> bool {
        !self.bilinear.is_local() && !matches!(self.bilinear, Bilinear::Conserved { .. })
    }

    /// Its table's smearing of `links`, if that matters to it.
    pub fn smearing(&self, links: Option<LinkSmearing>) -> Option<LinkSmearing> {
        links.filter(|_| self.has_links())
    }
}

struct OperatorName;

impl Rule for OperatorName {
    type Value = Vec<Operator>;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self::Value, D::Error> {
        let name = String::deserialize(from)?;
        Operator::named(&name).ok_or_else(|| {
            Error::custom(format!(
                "unknown operator {}\nthe choices are \"conserved\", \"conserved_t\", \"G\", \"G D_x\", \"G W_z3\" \
                 and \"G W_z-4..4\", along any axis and up to {LONGEST_LINE} links long,\nwhere G is `local` for all of {}",
                quote(&name),
                Vec::from_iter(gammas().map(|(name, _)| name)).join(", "),
            ))
        })
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        let matrices = Vec::from_iter(gammas().map(|(name, _)| name)).join("|");
        let links = r"D_[xyzt]|W_[xyzt][-+]?[0-9]+(\.\.[-+]?[0-9]+)?";
        let pattern = format!(r"^\s*(conserved(_[xyzt])?|(local|{matrices})(\s+({links}))?)\s*$");
        json_schema!({"type": "string", "pattern": pattern})
    }
}

/// One such name or a list, of whose operators each counts once.
pub struct Operators;

impl Rule for Operators {
    type Value = Vec<Operator>;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self::Value, D::Error> {
        let mut operators = OneOrMore::<OperatorName>::read(from)?.concat();
        keep_distinct(&mut operators);
        Ok(operators)
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        OneOrMore::<OperatorName>::schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(name: &str) -> Option<Vec<String>> {
        Some(Operator::named(name)?.into_iter().map(String::from).collect())
    }

    #[test]
    fn a_name_stands_for_operators_whose_names_stand_for_themselves() {
        assert_eq!(names(" gt  W_z-1..+1").unwrap(), ["gt W_z-1", "gt W_z0", "gt W_z1"]);
        for (name, count) in
            [("local", 16), ("conserved", 4), ("conserved_y", 1), ("local D_t", 16), ("1 W_t1", 1)]
        {
            let operators = Operator::named(name).unwrap();
            assert_eq!(operators.len(), count);
            assert!(
                operators.iter().all(|one| Operator::named(&one.name).unwrap() == [one.clone()])
            );
        }
        let wrong = [
            "",
            "g5gt",
            "gt D_",
            "gt D_xy",
            "gt W_z",
            "gt W_é1",
            "gt W_z2..1",
            "gt W_z257",
            "conserved D_x",
            "gt D_x D_y",
        ];
        assert!(wrong.into_iter().all(|name| names(name).is_none()));
    }
}
