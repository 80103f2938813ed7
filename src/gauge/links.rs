//! The gauge field.

use super::su3::{ColourVector, Matrix};
use super::sweep::Colours;
use crate::lattice::{Field, FieldRef, FieldRefs, Lattice, Site, SiteKernel, Sites};
use crate::math::random::Key;
use crate::runtime::Result;
use crate::runtime::trace::{Complex, Int, Real, Value, repeat};

/// The reals in the four links of a site.
const SITE_REALS: usize = 4 * Matrix::REALS;

/// Links U_μ(x) in double precision, periodic in every direction, with a fresh halo of depth 1.
//
// Open boundaries in time are links that are zero: see `open`.
//
// Whatever is derived from links holds an `Arc<Gauge>`, and changing them needs `&mut Gauge`, so
// nothing derived can go stale.
pub struct Gauge {
    pub(super) links: [Field; 4],
    pub(super) is_open: bool,
    /// Made by the first sweep with rectangles, which also deepens the halo to 2.
    pub(super) colours: Option<Colours>,
}

impl Gauge {
    /// Links that miss SU(3) by no more than this lose nothing but rounding when their third row is
    /// recomputed. Reunitarised links miss it by about 10⁻¹⁵.
    pub(crate) const ROUNDING: f64 = 1e-14;

    /// Zero matrices, to be overwritten.
    pub(super) fn zero(lattice: &Lattice) -> Self {
        let links = std::array::from_fn(|_| Rows::Three.field(lattice));
        Self { links, is_open: false, colours: None }
    }

    /// Unit links. Collective.
    pub fn cold(lattice: &Lattice) -> Result<Self> {
        Self::from_fn(lattice.kernel("cold"), lattice, |_, _| Matrix::identity())
    }

    /// Independent links from the Haar measure. Collective.
    pub fn hot(lattice: &Lattice, key: Key) -> Result<Self> {
        Self::from_fn(lattice.kernel("hot"), lattice, |x, mu| {
            // Gaussian rows favour no direction, so neither does the frame made of them.
            let gaussian =
                |row: usize, column: usize| x.gaussian(key, 0, mu * 9 + (3 * row + column) as u32);
            Matrix::from_fn(gaussian).reunitarised()
        })
    }

    /// A copy. Collective.
    pub fn duplicate(&self) -> Result<Self> {
        let mut kernel = self.lattice().kernel("copy_links");
        let links = self.read(&mut kernel);
        let copy = Self::from_fn(kernel, self.lattice(), |x, mu| links.at(x, mu))?;
        Ok(Self { is_open: self.is_open, ..copy })
    }

    /// The links that `link` gives for each site and direction in `kernel`. Collective.
    pub(super) fn from_fn(
        kernel: SiteKernel<'_>,
        lattice: &Lattice,
        link: impl FnOnce(Site, Int) -> Matrix,
    ) -> Result<Self> {
        let mut gauge = Self::zero(lattice);
        // Rebinding shortens the kernel's borrows to this function.
        let mut kernel = kernel;
        let to = kernel.overwrite_each(&mut gauge.links);
        kernel.run(|x| repeat(4, (), |mu, ()| to.at(mu).store(x, link(x, mu))))?;
        gauge.exchange()?;
        Ok(gauge)
    }

    /// The links of `numbers`: this rank's sites with x fastest, each as `[μ][row][column][re, im]`.
    /// Collective.
    ///
    /// # Panics
    /// Unless there are 72 numbers for each site.
    pub fn import(lattice: &Lattice, numbers: &[f64]) -> Result<Self> {
        let sites = lattice.geometry().local_volume();
        assert_eq!(numbers.len(), SITE_REALS * sites, "a site has 72 numbers");
        Self::filled(lattice, |fields| {
            fields.iter_mut().enumerate().try_for_each(|(mu, links)| {
                links.import(|site, link| {
                    let first = SITE_REALS * site + Matrix::REALS * mu;
                    link.copy_from_slice(&numbers[first..][..Matrix::REALS])
                })
            })
        })
    }

    /// The links that `fill` puts into the field of each direction. Collective.
    pub(crate) fn filled<E: From<crate::runtime::Error>>(
        lattice: &Lattice,
        fill: impl FnOnce(&mut [Field; 4]) -> Result<(), E>,
    ) -> Result<Self, E> {
        let mut gauge = Self::zero(lattice);
        fill(&mut gauge.links)?;
        gauge.exchange()?;
        Ok(gauge)
    }

    /// The field of each direction.
    pub(crate) fn fields(&self) -> &[Field; 4] {
        &self.links
    }

    /// The inverse of [`Gauge::import`].
    pub fn export(&self) -> Result<Vec<f64>> {
        let mut numbers = vec![0.0; SITE_REALS * self.lattice().geometry().local_volume()];
        for (mu, links) in self.links.iter().enumerate() {
            links.export(&mut numbers, Matrix::REALS * mu)?;
        }
        Ok(numbers)
    }

    /// The lattice that the links live on.
    pub fn lattice(&self) -> &Lattice {
        self.links[0].lattice()
    }

    /// The links as an input of `kernel`.
    pub fn read<'a>(&'a self, kernel: &mut SiteKernel<'a>) -> Links {
        Rows::Three.read(kernel, &self.links)
    }

    /// The largest modulus among the elements of UU† − 1 and det U − 1, over all links of all
    /// ranks but those that open boundaries remove. NaN if any of them is. Collective.
    pub(crate) fn unitarity_error(&self) -> Result<f64> {
        let mut kernel = self.lattice().kernel("unitarity_error");
        let (links, worst) = (self.read(&mut kernel), kernel.reductions(1));
        let totals = kernel.run(|x| {
            repeat(4, (), |mu, ()| {
                let u = self.time().unless_absent(x, mu, links.at(x, mu), Matrix::identity());
                // The matrix is Hermitian, so its upper triangle will do.
                let rows = (u * u.dagger() - Matrix::identity()).0.into_iter().enumerate();
                let elements = rows.flat_map(|(i, row)| row.into_iter().skip(i));
                let determinant = (u.determinant() - Complex::new(1.0, 0.0)).norm2();
                // `max` keeps a NaN on its left only.
                let larger = |a: Real, b: Real| b.equals(b).select(a.max(b), b);
                worst.raise(0, elements.map(Complex::norm2).fold(determinant, larger));
            });
        })?;
        Ok(totals.maximum(0).sqrt())
    }

    /// Puts every link back on SU(3), by Gram–Schmidt on its first two rows. Collective.
    pub(crate) fn reunitarise(&mut self) -> Result<()> {
        self.replace("reunitarise", Matrix::reunitarised)
    }

    /// Replaces each link by `new` of it, and each that open boundaries remove by zero. Collective.
    pub(super) fn replace(
        &mut self,
        name: &'static str,
        new: impl FnOnce(Matrix) -> Matrix,
    ) -> Result<()> {
        let lattice = self.lattice().clone();
        let time = self.time();
        let mut kernel = lattice.kernel(name);
        let links = kernel.update_each(&mut self.links);
        kernel.run(|x| {
            repeat(4, (), |mu, ()| {
                let link = new(links.at(mu).load(x));
                links.at(mu).store(x, time.unless_absent(x, mu, link, Matrix::zero()));
            });
        })?;
        self.exchange()
    }

    /// Refreshes the halo after the links have changed. Collective.
    pub(super) fn exchange(&mut self) -> Result<()> {
        self.links.iter_mut().try_for_each(Field::exchange)
    }
}

/// A field for the links of one direction, with the halo that rectangles need.
pub(super) fn deep_links(lattice: &Lattice) -> Field {
    Field::new(lattice, Sites::All { halo: 2 }, Matrix::REALS)
}

/// Moves links into a field of [`deep_links`]. Collective.
pub(super) fn deepen_halo(links: &mut Field) -> Result<()> {
    let mut deep = deep_links(links.lattice());
    let mut kernel = links.lattice().kernel("deepen_halo");
    let from = kernel.read(links);
    let to = kernel.overwrite(&mut deep);
    kernel.run(|x| to.store(x, from.load::<Matrix>(x)))?;
    *links = deep;
    links.exchange()
}

/// How many rows of a link are read or stored. Two will do for a matrix of SU(3), and for zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Rows {
    Two = 2,
    Three = 3,
}

impl Rows {
    /// The reals in this many rows.
    pub const fn reals(self) -> usize {
        self as usize * ColourVector::REALS
    }

    /// A field for the links of one direction.
    pub fn field(self, lattice: &Lattice) -> Field {
        Field::new(lattice, Sites::All { halo: 1 }, self.reals())
    }

    /// Fields of links as an input of `kernel`.
    pub fn read<'a>(self, kernel: &mut SiteKernel<'a>, fields: &'a [Field]) -> Links {
        Links { fields: kernel.read_each(fields), rows: self }
    }

    /// These rows of a link, and zeros below them.
    pub fn load(self, field: FieldRef, x: Site) -> Matrix {
        match self {
            Self::Two => {
                let [a, b]: [ColourVector; 2] = field.load(x);
                Matrix([a, b, Value::zero()])
            }
            Self::Three => field.load(x),
        }
    }

    /// The link of which these rows are right. Whatever computed only the other row is dropped
    /// from the kernel.
    pub fn complete(self, link: Matrix) -> Matrix {
        match self {
            Self::Two => Matrix::from_rows(link.0[0], link.0[1]),
            Self::Three => link,
        }
    }

    /// The whole link, from these rows of it.
    pub fn link(self, field: FieldRef, x: Site) -> Matrix {
        self.complete(self.load(field, x))
    }

    pub fn store(self, field: FieldRef, x: Site, link: Matrix) {
        field.store_from(x, 0, &link.reals()[..self.reals()]);
    }
}

/// A gauge field in a kernel.
#[derive(Clone, Copy)]
pub struct Links {
    pub(super) fields: FieldRefs,
    pub(super) rows: Rows,
}

impl Links {
    /// U_μ(x).
    pub fn at(self, x: Site, mu: impl Into<Int>) -> Matrix {
        self.rows.link(self.fields.at(mu), x)
    }
}
