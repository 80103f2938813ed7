//! Fields in the body of a site kernel: their loads and stores, in each encoding.

use std::ops::Range;

use super::{Encoding, Field, Lattice, Site, Sites};
use crate::runtime::Layout;
use crate::runtime::precision::{FIXED_ONE, SMALLEST_SCALED};
use crate::runtime::trace::{Array, Arrays, Int, Kernel, Real, Value, number, repeat};

/// All that a kernel knows of a field.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Kind {
    pub sites: Sites,
    encoding: Encoding,
    pub layout: Layout,
    first: usize,
    /// Of all layers.
    pub items: usize,
    layers: usize,
    /// Whether it may be read on other sites than the kernel's own.
    pub has_neighbours: bool,
}

impl Kind {
    /// The kind that these fields share.
    pub fn of<'a>(lattice: &Lattice, fields: impl Iterator<Item = &'a Field>) -> Self {
        let mut kinds = fields.map(|field| {
            assert!(field.lattice().is(lattice), "a kernel's fields live on its lattice");
            let sites = field.sites();
            let indices = field.indices();
            Self {
                sites,
                encoding: field.encoding(),
                layout: field.layout(),
                first: indices.start,
                items: indices.len() * field.layers(),
                layers: field.layers(),
                has_neighbours: field.halo_is_fresh && matches!(sites, Sites::All { halo: 1.. }),
            }
        });
        let first = kinds.next().expect("a list of fields is not empty");
        kinds.fold(first, |all, kind| {
            let has_neighbours = all.has_neighbours && kind.has_neighbours;
            let [all, kind] = [all, kind].map(|kind| Self { has_neighbours, ..kind });
            assert!(all == kind, "the fields of a list are of one kind");
            all
        })
    }
}

/// Fields of one kind in a kernel.
#[derive(Clone, Copy)]
pub struct FieldRefs {
    kind: Kind,
    numbers: Arrays,
    factors: Option<Arrays>,
}

impl FieldRefs {
    pub(super) fn new(kernel: &mut Kernel, lattice: &Lattice, kind: Kind, numbers: Arrays) -> Self {
        let (_, factors) = kind.encoding.layouts(lattice.device(), kind.layout.components);
        Self { kind, numbers, factors: factors.map(|layout| kernel.alias(numbers, layout)) }
    }

    /// The field at this place of the list.
    pub fn at(self, member: impl Into<Int>) -> FieldRef {
        let member = member.into();
        self.choose(|arrays| arrays.member(member))
    }

    pub(super) fn only(self) -> FieldRef {
        self.choose(Arrays::only)
    }

    fn choose(self, member: impl Fn(Arrays) -> Array) -> FieldRef {
        FieldRef {
            kind: self.kind,
            numbers: member(self.numbers),
            factor: self.factors.map(member),
            layer: None,
        }
    }
}

/// A field in a kernel. Reaching a site that it lacks stops the program.
#[derive(Clone, Copy)]
pub struct FieldRef {
    kind: Kind,
    numbers: Array,
    factor: Option<Array>,
    layer: Option<Int>,
}

impl FieldRef {
    /// The layer of this number. A field that has several is reached in no other way.
    pub fn layer(self, number: impl Into<Int>) -> Self {
        Self { layer: (self.kind.layers > 1).then(|| number.into()), ..self }
    }

    /// Runs `body` for each layer of the field, with its number.
    pub fn each_layer(self, body: impl FnOnce(Int)) {
        match self.kind.layers {
            1 => body(0.into()),
            layers => repeat(layers as u32, (), |layer, ()| body(layer)),
        }
    }

    /// The field's value on a site.
    pub fn load<V: Value>(self, site: Site) -> V {
        self.load_from(site, 0)
    }

    /// The components from `first` on.
    pub fn load_from<V: Value>(self, site: Site, first: usize) -> V {
        let mut reals = self.load_reals(site, first..first + V::REALS).into_iter();
        V::from_reals(&mut || reals.next().expect("as many as were loaded"))
    }

    /// These components, for a kernel that takes fields of any size.
    pub fn load_reals(self, site: Site, components: Range<usize>) -> Vec<Real> {
        assert!(
            site.is_own || self.kind.has_neighbours,
            "to be read on other sites, a field needs a halo, an exchange since it last changed, \
             and a kernel that does not write it"
        );
        let item = self.item(site);
        let factor: Option<Real> = match self.kind.encoding {
            Encoding::Fixed => Some((1.0 / FIXED_ONE).into()),
            _ => self.factor.map(|factor| factor.load(item, 0)),
        };
        let reals = self.numbers.load_reals(item, components).into_iter();
        reals.map(|real| factor.map_or(real, |factor| real * factor)).collect()
    }

    /// Sets the field's value on the kernel's own site.
    pub fn store(self, site: Site, value: impl Value) {
        self.store_from(site, 0, &value.reals());
    }

    /// Sets the components from `first` on.
    pub fn store_from(self, site: Site, first: usize, reals: &[Real]) {
        assert!(site.is_own, "a kernel stores on its own site only");
        let item = self.item(site);
        let reals: Vec<Real> = if let Some(factor) = self.factor {
            assert_eq!(reals.len(), self.kind.layout.components, "a 16-bit site is stored whole");
            let largest =
                reals.iter().fold(Real::from(0.0), |largest, real| largest.max(real.abs()));
            let negligible = largest.less(SMALLEST_SCALED);
            // Veltkamp's split leaves 22 bits, as `kernels/sites.cuh` expects of a factor.
            let exact = largest * (1.0 / FIXED_ONE);
            let split = exact * ((1u64 << 31) + 1) as f64;
            let scale = split - (split - exact);
            factor.store(item, 0, &[negligible.select(0.0.into(), scale)]);
            let inverse = negligible.select(0.0.into(), 1.0 / scale);
            reals.iter().map(|&real| real * inverse).collect()
        } else if self.kind.encoding == Encoding::Fixed {
            reals.iter().map(|real| real.max(-1.0).min(1.0) * FIXED_ONE).collect()
        } else {
            reals.to_vec()
        };
        self.numbers.store(item, first, &reals);
    }

    fn item(self, site: Site) -> Int {
        // Threads could share what another kernel calls its own site.
        assert!(site.neighbours.is_in_its_kernel(), "a site is used outside its kernel");
        assert!(
            self.layer.is_some() || self.kind.layers == 1,
            "a layer of the field must be named"
        );
        let item = match self.kind.sites {
            Sites::Only(_) => site.index - number(self.kind.first),
            Sites::All { .. } => site.index,
        };
        self.layer.map_or(item, |layer| layer * number(self.kind.items / self.kind.layers) + item)
    }
}
