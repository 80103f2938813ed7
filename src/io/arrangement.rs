//! The order of the links in a file, which is a four-dimensional array of *items*.

use super::Format;
use super::window::Window;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arrangement {
    /// Sites with x fastest and t slowest, each with its x, y, z and t links.
    Natural,
    /// The same sites, with their t, z, y and x links.
    Reversed,
    /// Sites with z fastest, then y, x and t, each with its t, x, y and z links.
    ZFastest,
    /// Odd sites with z fastest, then y, x and t. Each has the link that leaves it and the one that
    /// reaches it, along t, x, y and z.
    OddSites,
}

impl Arrangement {
    pub fn of(format: Format) -> Self {
        match format {
            Format::Openqcd => Self::OddSites,
            Format::Ddalphaamg => Self::Reversed,
            Format::Hirep => Self::ZFastest,
            Format::Ildg | Format::Scidac | Format::Nersc | Format::Milc => Self::Natural,
        }
    }

    /// The links in an item.
    #[inline]
    pub fn slots(self) -> usize {
        if self == Self::OddSites { 8 } else { 4 }
    }

    /// The items of the sites in a box. For `OddSites` its corner and extents must be even along z.
    pub fn items_of(self, size: [usize; 4], corner: [usize; 4], extents: [usize; 4]) -> Window {
        Window::new(self.item(size), self.item(corner), self.item(extents))
    }

    /// The items that hold the links of the sites in a box, which may wrap around the lattice.
    pub fn covering(self, size: [usize; 4], corner: [usize; 4], extents: [usize; 4]) -> Window {
        if self != Self::OddSites {
            return self.items_of(size, corner, extents);
        }
        // An even site's links are stored with its forward neighbours.
        let first = self.item(corner);
        let last = self.item(std::array::from_fn(|mu| corner[mu] + extents[mu]));
        Window::new(self.item(size), first, std::array::from_fn(|i| last[i] - first[i] + 1))
    }

    /// The item and the slot of U_μ(x).
    pub fn place(self, size: [usize; 4], mut x: [usize; 4], mu: usize) -> ([usize; 4], usize) {
        match self {
            Self::Natural => (x, mu),
            Self::Reversed => (x, 3 - mu),
            Self::ZFastest => (self.item(x), (mu + 1) % 4),
            Self::OddSites => {
                let even = x.iter().sum::<usize>() % 2 == 0;
                if even {
                    x[mu] = if x[mu] + 1 == size[mu] { 0 } else { x[mu] + 1 };
                }
                (self.item(x), 2 * ((mu + 1) % 4) + usize::from(even))
            }
        }
    }

    /// The site and the direction of the link in a slot. A coordinate of −1 is not wrapped around.
    #[inline(always)]
    pub fn link(self, item: [usize; 4], slot: usize) -> ([isize; 4], usize) {
        let item = [item[0] as isize, item[1] as isize, item[2] as isize, item[3] as isize];
        match self {
            Self::Natural => (item, slot),
            Self::Reversed => (item, 3 - slot),
            Self::ZFastest => ([item[2], item[1], item[0], item[3]], (slot + 3) % 4),
            Self::OddSites => {
                let [half_z, y, x, t] = item;
                let mu = (slot / 2 + 3) % 4;
                let mut site = [x, y, 2 * half_z + (x + y + t + 1) % 2, t];
                site[mu] -= slot as isize % 2;
                (site, mu)
            }
        }
    }

    /// Whether the link in a slot starts at another site than the item's own.
    #[inline]
    pub fn is_shifted(self, slot: usize) -> bool {
        self == Self::OddSites && slot % 2 == 1
    }

    /// Numbers an eighth of a box with x fastest and then y and z, as a field's lanes do. Bit i of
    /// `eighth` says which half it is along the array's axis i.
    #[inline]
    pub fn lane(self, eighth: usize) -> usize {
        match self {
            Self::Natural | Self::Reversed => eighth,
            Self::ZFastest | Self::OddSites => (eighth & 1) << 2 | eighth & 2 | eighth >> 2,
        }
    }

    /// The axis of the lattice that each axis of the array of items runs along.
    pub fn axes(self) -> [usize; 4] {
        match self {
            Self::Natural | Self::Reversed => [0, 1, 2, 3],
            Self::ZFastest | Self::OddSites => [2, 1, 0, 3],
        }
    }

    /// The coordinates of a site, or the extents of a box, in the array of items.
    pub fn item(self, [x, y, z, t]: [usize; 4]) -> [usize; 4] {
        match self {
            Self::Natural | Self::Reversed => [x, y, z, t],
            Self::ZFastest => [z, y, x, t],
            Self::OddSites => [z / 2, y, x, t],
        }
    }
}

/// The site that [`Arrangement::link`] means.
#[inline(always)]
pub fn wrapped(x: [isize; 4], size: [usize; 4]) -> [usize; 4] {
    let along = |mu: usize| if x[mu] < 0 { size[mu] - 1 } else { x[mu] as usize };
    [along(0), along(1), along(2), along(3)]
}
