//! Classes of devices that are known to hold equal values.

use std::hash::Hash;
use std::rc::Rc;

use rustc_hash::FxHashMap;

/// One division of the devices into classes, which are numbered in the order of their first devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Spread {
    /// First, so that a spread sorts before all that are finer.
    pub classes: usize,
    number: usize,
}

impl Spread {
    /// All devices agree.
    pub const UNIFORM: Self = Self { classes: 1, number: 0 };

    pub fn varies(self) -> bool {
        self.classes > 1
    }
}

struct Division {
    class_of: Rc<[usize]>,
    first_devices: Vec<usize>,
}

pub(crate) struct Spreads {
    divisions: Vec<Division>,
    known: FxHashMap<Rc<[usize]>, Spread>,
    meets: FxHashMap<[Spread; 2], Spread>,
}

impl Spreads {
    pub fn new(devices: usize) -> Self {
        let mut spreads =
            Self { divisions: Vec::new(), known: FxHashMap::default(), meets: FxHashMap::default() };
        spreads.by_key(vec![(); devices]);
        spreads
    }

    /// The spread that joins the devices whose keys are equal.
    pub fn by_key<K: Eq + Hash>(&mut self, keys: impl IntoIterator<Item = K>) -> Spread {
        let (mut classes, mut first_devices) = (FxHashMap::default(), Vec::new());
        let class = |(device, key)| {
            *classes.entry(key).or_insert_with(|| {
                first_devices.push(device);
                first_devices.len() - 1
            })
        };
        let class_of: Rc<[usize]> = keys.into_iter().enumerate().map(class).collect();
        *self.known.entry(class_of.clone()).or_insert_with(|| {
            let spread = Spread { classes: first_devices.len(), number: self.divisions.len() };
            self.divisions.push(Division { class_of, first_devices });
            spread
        })
    }

    /// The spread that joins the devices which both do.
    pub fn meet(&mut self, a: Spread, b: Spread) -> Spread {
        let pair @ [coarse, fine] = [a.min(b), a.max(b)];
        if coarse == fine || !coarse.varies() {
            return fine;
        }
        if let Some(&known) = self.meets.get(&pair) {
            return known;
        }
        let meet = self.by_key(self.class_of(a).iter().zip(self.class_of(b).iter()));
        *self.meets.entry(pair).or_insert(meet)
    }

    /// The class of each device.
    pub fn class_of(&self, spread: Spread) -> Rc<[usize]> {
        self.divisions[spread.number].class_of.clone()
    }

    /// The first device of each class.
    pub fn first_devices(&self, spread: Spread) -> &[usize] {
        &self.divisions[spread.number].first_devices
    }
}
