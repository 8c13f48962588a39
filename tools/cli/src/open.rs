//! The global flags, which say how a store is opened.

use std::num::NonZeroUsize;
use std::time::Duration;

use bergy::{ErrorKind, Options, Store};
use clap::Args;

use crate::arguments::StorePath;
use crate::terminal::say;

pub const MAIN: &str = "main";

#[derive(Args)]
#[command(next_help_heading = "Store options")]
pub struct OpenFlags {
    /// Work on this branch, which `bergy branch` begins [default: main]
    #[arg(long, global = true, value_name = "NAME")]
    branch: Option<String>,
    /// Write nothing to the store's directory
    #[arg(long, global = true)]
    read_only: bool,
    /// Never create the store
    #[arg(long, global = true)]
    must_exist: bool,
    /// Keep other processes out, for faster commits
    #[arg(long, global = true)]
    exclusive: bool,
    /// Memory for buffers and caches [default: 256MiB]
    #[arg(long, global = true, value_name = "SIZE", value_parser = bergy::parse_size)]
    pub memory_limit: Option<usize>,
    /// Worker threads [default: one per core]
    #[arg(long, global = true, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
    /// Use plain reads, which are safer on removable media
    #[arg(long, global = true)]
    no_memory_maps: bool,
    /// How long to wait for another process, such as 30s
    #[arg(long, global = true, value_name = "DURATION", value_parser = bergy::parse_duration)]
    lock_timeout: Option<Duration>,
    /// Do not flush, compact or vacuum after a write
    #[arg(long, global = true)]
    no_auto_maintenance: bool,
}

impl OpenFlags {
    pub fn options(&self) -> Options {
        let mut options = Options::new()
            .read_only(self.read_only)
            .must_exist(self.must_exist)
            .exclusive(self.exclusive)
            .memory_maps(!self.no_memory_maps)
            .auto_maintenance(!self.no_auto_maintenance);
        if let Some(bytes) = self.memory_limit {
            options = options.memory_limit(bytes);
        }
        if let Some(threads) = self.threads {
            options = options.threads(threads.get());
        }
        if let Some(timeout) = self.lock_timeout {
            options = options.lock_timeout(timeout);
        }
        options
    }

    /// The branch to work on, unless it is main.
    pub fn branch(&self) -> Option<&str> {
        self.branch.as_deref().filter(|name| *name != MAIN)
    }

    /// A store that must be there already, on the branch.
    pub fn open(&self, store: &StorePath) -> bergy::Result<Store> {
        let main = self.options().must_exist(true).open(&store.path).inspect(warn)?;
        match self.branch() {
            Some(name) => main.branch(name),
            None => Ok(main),
        }
    }

    /// For the commands that can create a store: `None` if they may, and would have to.
    pub fn find(&self, store: &StorePath) -> bergy::Result<Option<Store>> {
        let may_create = !self.must_exist && !self.read_only && self.branch().is_none();
        match self.open(store) {
            Err(error) if error.kind() == ErrorKind::NotFound && may_create => Ok(None),
            opened => opened.map(Some),
        }
    }

    pub fn create(&self, store: &StorePath) -> bergy::Result<Store> {
        self.options().open(&store.path).inspect(warn)
    }
}

fn warn(store: &Store) {
    store.warnings().iter().for_each(|warning| say(format!("warning: {warning}")));
}
