//! Reading, writing, smearing and flowing links. Everything here is collective.

use std::path::Path;

use crate::comm::Ranks;
use crate::error::{Result, interruptible};
use crate::folder::configuration::Configuration;
use crate::gauge::{Fixing, Flow, FlowAction, Gauge, LinkSmearing};
use crate::io::{self, Format, GaugeFile};
use crate::lattice::Lattice;
use crate::params::{Fault, checked};
use crate::runtime::Device;
use crate::tasks::{FlowHistory, FlowTable, GaugeFixing, Measurement, WilsonLoops};

impl Gauge {
    /// The verified links of a file of any format, on a lattice of its size and with its boundaries.
    /// They are projected if they miss SU(3) by more than rounding. Collective.
    pub fn load(path: impl AsRef<Path>, ranks: &Ranks, device: &Device) -> Result<Self> {
        let file = GaugeFile::open(path.as_ref(), None, None, &*ranks.0)?;
        Self::of_file(&file, &Lattice::new(file.size(), ranks, device)?, true)
    }

    /// The links of a file, projected as a deck's are if `reunitarise` is set.
    pub(super) fn of_file(file: &GaugeFile, lattice: &Lattice, reunitarise: bool) -> Result<Self> {
        let mut loaded = file.load(lattice)?;
        if reunitarise {
            Configuration::of_file(file, &loaded)?.reunitarise(&mut loaded.gauge)?;
        }
        Ok(loaded.gauge)
    }

    /// Writes the links and reads them back. The file appears whole or not at all, and replaces any of
    /// its name. Collective.
    pub fn save(&self, path: impl AsRef<Path>, format: Format) -> Result<()> {
        Ok(io::write_gauge(path.as_ref(), format, self)?)
    }

    /// A hash of the links, the same in every format and on any ranks. Collective.
    pub fn fingerprint(&self) -> Result<String> {
        Ok(io::fingerprint(self)?)
    }

    /// A copy at the flow time 0, which advances by `step`. Collective.
    pub fn flow(&self, action: FlowAction, step: f64) -> Result<Flow> {
        let size = self.lattice().geometry().size();
        checked(&FlowTable { action, step, time: f64::MAX, every: 1 }, |table| {
            table.check_step().and_then(|()| table.fits(size))
        })?;
        Ok(Flow::new(self, action, step)?)
    }

    /// The history of a flow with the keys of `[flow]`, and the links at its end. Collective.
    pub fn flow_through(&self, table: &FlowTable) -> Result<(FlowHistory, Self)> {
        let size = self.lattice().geometry().size();
        let table = checked(table, |table| table.check().and_then(|()| table.fits(size)))?;
        let (history, flow) = table.follow(self, &interruptible(self.lattice()))?;
        Ok((history, flow.links()?))
    }

    /// The mean loops with the keys of `[wilson_loops]`, as `[r − 1][t − 1]`. Collective.
    pub fn loops(&self, table: &WilsonLoops) -> Result<Vec<Vec<f64>>> {
        let size = self.lattice().geometry().size();
        let table = checked(table, |table| {
            LinkSmearing::settle(&mut table.links).and_then(|()| table.fits(size))
        })?;
        let poll = &interruptible(self.lattice());
        let fat = table.links.map(|smearing| self.smeared(&smearing, poll)).transpose()?;
        fat.as_ref().unwrap_or(self).wilson_loops(table.max, poll)
    }

    /// A copy in the gauge of a `[gauge_fixing]`, and how that went. Collective.
    pub fn fix_gauge(&self, table: &GaugeFixing) -> Result<(Self, Fixing)> {
        let refusal = || {
            Fault::at("save", "only a deck saves the fixed links itself")
                .help("write those that you get")
        };
        let table = checked(table, |table| table.save.format().map_or(Ok(()), |_| Err(refusal())))?;
        table.apply(self, &interruptible(self.lattice()))
    }

    /// A smeared copy. Collective.
    pub fn smear(&self, smearing: LinkSmearing) -> Result<Self> {
        let smearing = checked(&smearing, |smearing| smearing.check_weights())?;
        self.smeared(&smearing, &interruptible(self.lattice()))
    }
}
