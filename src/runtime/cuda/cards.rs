//! The cards that a rank sees, and the one that it takes.

use std::ffi::CStr;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};

use super::context::call;
use crate::comm::{Communicator, gather_on_node};
use crate::runtime::{Error, Result};

/// The kernels take their arguments as `__grid_constant__`, which begins with Volta.
const OLDEST_ARCHITECTURE: i32 = 70;

/// Names a card or a MIG instance. Unlike its number, this is the same in every process.
type Uuid = [u8; 16];

/// A card, or a MIG instance of one.
#[derive(Clone)]
pub struct Card {
    pub name: String,
    /// Such as 90 for compute capability 9.0.
    pub architecture: i32,
    pub bytes: usize,
    pub(super) device: sys::CUdevice,
    pub(super) ordinal: usize,
    pub(super) multiprocessors: usize,
    uuid: Uuid,
}

impl Card {
    /// The cards that this process sees, of which there is at least one.
    pub fn visible() -> Result<Vec<Self>> {
        start_driver()?;
        let mut count = 0;
        call!(cuDeviceGetCount(&mut count))?;
        if count == 0 {
            return Err(no_card());
        }
        (0..count).map(Self::describe).collect()
    }

    /// This rank's card, and the number of ranks that take it. Collective, even where it fails.
    pub fn of_this_rank(comm: &dyn Communicator) -> Result<(Self, usize)> {
        let usable = Self::visible().and_then(without_old_cards);
        let uuids: Vec<Uuid> = usable.iter().flatten().map(|card| card.uuid).collect();
        let taken = deal(&gather_on_node(comm, &uuids));
        let mine = taken[comm.node_rank()];
        let card = usable?.into_iter().find(|card| Some(card.uuid) == mine);
        let ranks = taken.iter().filter(|&&uuid| uuid == mine).count();
        Ok((card.expect("a rank is dealt a card that it sees"), ranks))
    }

    /// Refuses a card that no version of NVRTC can compile the kernels for.
    pub fn check_age(&self) -> Result<()> {
        if self.architecture >= OLDEST_ARCHITECTURE {
            return Ok(());
        }
        Err(Error::UnusableGpu {
            cause: format!("the {} (sm_{}) is too old", self.name, self.architecture),
            remedy: format!(
                "use a V100 (sm_{OLDEST_ARCHITECTURE}) or a later card, or set run.backend = \"cpu\""
            ),
        })
    }

    fn describe(ordinal: i32) -> Result<Self> {
        let mut device = 0;
        call!(cuDeviceGet(&mut device, ordinal))?;
        let mut name = [0u8; 256];
        call!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
        let mut bytes = 0;
        call!(cuDeviceTotalMem_v2(&mut bytes, device))?;
        let attribute = |attribute| {
            let mut value = 0;
            call!(cuDeviceGetAttribute(&mut value, attribute, device)).map(|()| value)
        };
        let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let multiprocessors = attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        Ok(Self {
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
            architecture: 10 * major + minor,
            bytes,
            device,
            ordinal: ordinal as usize,
            multiprocessors: multiprocessors as usize,
            uuid: uuid(device)?,
        })
    }
}

fn uuid(device: sys::CUdevice) -> Result<Uuid> {
    let mut uuid = sys::CUuuid { bytes: [0; 16] };
    // Only the second version, of CUDA 11.4, tells the MIG instances of a card apart.
    // SAFETY: the driver is loaded, and the symbol is not called.
    if unsafe { sys::culib().get::<unsafe extern "C" fn()>("cuDeviceGetUuid_v2") }.is_ok() {
        call!(cuDeviceGetUuid_v2(&mut uuid, device))?;
    } else {
        call!(cuDeviceGetUuid(&mut uuid, device))?;
    }
    Ok(bytemuck::cast(uuid.bytes))
}

/// Loads and initialises the driver. Its failure tells a machine without a card from a broken one.
fn start_driver() -> Result<()> {
    let without_driver = |cause: &str, remedy: &str| {
        let has_card =
            glob::glob("/dev/nvidia[0-9]*").is_ok_and(|mut files| files.next().is_some());
        if has_card {
            Error::UnusableGpu { cause: cause.into(), remedy: remedy.into() }
        } else {
            Error::NoGpu(cause.into())
        }
    };
    // SAFETY: loading the driver library has no preconditions.
    if !unsafe { sys::is_culib_present() } {
        return Err(without_driver(
            "the NVIDIA driver (libcuda.so) is not installed",
            "add the folder of libcuda.so.1 to LD_LIBRARY_PATH, or start the container with the \
             host's driver, as by apptainer --nv",
        ));
    }
    // SAFETY: the library is there.
    match unsafe { sys::cuInit(0) } {
        CUresult::CUDA_SUCCESS => Ok(()),
        CUresult::CUDA_ERROR_NO_DEVICE => Err(no_card()),
        CUresult::CUDA_ERROR_STUB_LIBRARY => Err(without_driver(
            "the libcuda.so that was found is the toolkit's stub",
            "take its folder `stubs` out of LD_LIBRARY_PATH",
        )),
        status => Err(Error::UnusableGpu {
            cause: format!("the NVIDIA driver does not start ({status:?})"),
            remedy: "see whether nvidia-smi works on this node, and that LD_LIBRARY_PATH holds no \
                     libcuda.so of another driver"
                .into(),
        }),
    }
}

fn no_card() -> Error {
    Error::NoGpu("the NVIDIA driver sees no card".into())
}

/// An old card, such as one for the display, is passed over unless there is no other.
fn without_old_cards(mut cards: Vec<Card>) -> Result<Vec<Card>> {
    let first = cards[0].check_age();
    cards.retain(|card| card.check_age().is_ok());
    if cards.is_empty() {
        first?;
    }
    Ok(cards)
}

/// The card of each rank of a node, from the cards that each sees. A rank takes the first of its
/// cards that has the fewest ranks so far, and ranks with little choice go first.
fn deal<T: Copy + PartialEq>(visible: &[Vec<T>]) -> Vec<Option<T>> {
    let mut order: Vec<usize> = (0..visible.len()).collect();
    order.sort_by_key(|&rank| visible[rank].len());
    let mut taken = vec![None; visible.len()];
    for rank in order {
        let users = |card: &T| taken.iter().filter(|&&other| other == Some(*card)).count();
        taken[rank] = visible[rank].iter().copied().min_by_key(users);
    }
    taken
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ranks_with_little_choice_go_first() {
        let visible = [vec!['a', 'b'], vec![], vec!['a']];
        assert_eq!(deal(&visible), [Some('b'), None, Some('a')]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(100))]

        /// As with a group of cards for each socket, and ranks on the sockets in any order.
        #[test]
        fn the_cards_of_a_group_are_loaded_evenly(
            sockets in prop::collection::vec(0..3usize, 1..20),
            cards in 1..5usize,
        ) {
            let group = |socket: usize| (socket * cards..(socket + 1) * cards).collect::<Vec<_>>();
            let taken = deal(&sockets.iter().copied().map(group).collect::<Vec<_>>());
            for card in 0..3 * cards {
                let ranks = sockets.iter().filter(|&&socket| socket == card / cards).count();
                let users = taken.iter().filter(|&&other| other == Some(card)).count();
                prop_assert!((ranks / cards..=ranks.div_ceil(cards)).contains(&users));
            }
        }
    }
}
