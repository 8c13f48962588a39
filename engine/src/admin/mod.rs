//! Checking, copying and rescuing a whole store.

mod backup;
mod backup_update;
mod rescue;
mod verify;

pub(crate) use backup::backup;
pub(crate) use backup_update::update_backup;
pub(crate) use rescue::rescue;
pub use rescue::{Rescued, RescuedTable};
pub(crate) use verify::verify;
pub use verify::{Damage, DamagedTable, Verified};
