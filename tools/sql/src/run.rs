//! Runs a plan on DataFusion's threads, within the memory limit, while the caller blocks.

use std::collections::HashSet;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use bergy::{Error, ErrorKind, Store};
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::DataFusionError;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::fault::{Fault, Result, panicked};
use crate::scan::statistics;

/// How often a waiting caller asks whether to go on.
const POLL: Duration = Duration::from_millis(50);
/// Planning and optimising recurse over expressions, with large frames.
pub const STACK_BYTES: usize = 32 << 20;

pub type GoOn = Arc<dyn Fn() -> bool + Send + Sync>;

/// DataFusion's threads.
pub struct Workers(Option<Runtime>);

impl Drop for Workers {
    fn drop(&mut self) {
        // A plain drop waits for the threads, and panics if the caller is itself async.
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

#[derive(Clone)]
pub struct Runner {
    handle: Handle,
    pub memory_limit: usize,
    pub go_on: GoOn,
}

impl Runner {
    /// The runner works for as long as the workers are kept.
    pub fn new(store: &Store) -> bergy::Result<(Self, Workers)> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(store.threads().max(1))
            .thread_name("bergy-sql")
            .thread_stack_size(STACK_BYTES)
            .build()
            .map_err(|error| {
                Error::new(ErrorKind::Io, format!("cannot start the threads for SQL: {error}"))
            })?;
        let runner = Self {
            handle: runtime.handle().clone(),
            memory_limit: store.memory_limit(),
            go_on: Arc::new(|| true),
        };
        Ok((runner, Workers(Some(runtime))))
    }

    /// Runs the plan up to its first rows, which is where most failures show.
    pub fn start(&self, state: &SessionState, plan: LogicalPlan) -> Result<Rows<'static>> {
        let mut started = self.wait(first_rows(state.clone(), plan.clone(), self.memory_limit))?;
        // A hash join cannot spill. A sort-merge join can, but is only planned for several partitions;
        // and one partition alone has all the memory.
        for partitions in [2, 1] {
            if started
                .as_ref()
                .is_err_and(|error| matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)))
            {
                let mut state = state.clone();
                let config = state.config().clone().with_target_partitions(partitions);
                let rows = config.batch_size().div_ceil(4);
                *state.config_mut() =
                    config.with_batch_size(rows).set_bool("datafusion.optimizer.prefer_hash_join", false);
                started = self.wait(first_rows(state, plan.clone(), self.memory_limit))?;
            }
        }
        let (first, stream) = started?;
        let schema = result_schema(&stream.schema());
        let rest = first.is_some().then(|| (self.clone(), stream));
        Ok(Rows { schema, first, rest, connection: PhantomData })
    }

    fn wait<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> bergy::Result<T> {
        let (sender, receiver) = mpsc::sync_channel(1);
        let task = self.handle.spawn(async move { drop(sender.send(work.await)) });
        while (self.go_on)() {
            match receiver.recv_timeout(POLL) {
                Ok(result) => return Ok(result),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(panicked());
                }
            }
        }
        task.abort();
        Err(Error::new(ErrorKind::Interrupted, "the statement was interrupted, and changed nothing"))
    }
}

/// All columns are nullable, since a batch may differ from its plan in that. A name that a join repeats
/// gets a number, since JSON and Parquet would lose one of the two.
fn result_schema(planned: &Schema) -> SchemaRef {
    let mut taken: HashSet<String> = planned.fields().iter().map(|field| field.name().clone()).collect();
    let mut seen = HashSet::new();
    let column = |field: &Arc<Field>| {
        let mut column = Field::clone(field).with_nullable(true);
        if !seen.insert(field.name().clone()) {
            let free = (1..).map(|n| format!("{}_{n}", field.name())).find(|name| taken.insert(name.clone()));
            column.set_name(free.unwrap_or_default());
        }
        column
    };
    Arc::new(Schema::new(planned.fields().iter().map(column).collect::<Vec<_>>()))
}

async fn first_rows(
    mut state: SessionState,
    plan: LogicalPlan,
    memory_limit: usize,
) -> datafusion::common::Result<(Option<RecordBatch>, SendableRecordBatchStream)> {
    statistics::prepare(state.config_mut(), &plan)?;
    let physical = state.create_physical_plan(&plan).await?;
    let memory =
        RuntimeEnvBuilder::new().with_memory_pool(Arc::new(FairSpillPool::new(memory_limit))).build_arc()?;
    let mut stream = execute_stream(physical, Arc::new(TaskContext::from(&state).with_runtime(memory)))?;
    Ok((stream.try_next().await?, stream))
}

/// The result of a query, computed as it is read. Dropping it stops the query.
pub struct Rows<'connection> {
    schema: SchemaRef,
    first: Option<RecordBatch>,
    rest: Option<(Runner, SendableRecordBatchStream)>,
    /// The next statement of a transaction must not change rows that are still to be read.
    connection: PhantomData<&'connection mut ()>,
}

impl Rows<'_> {
    pub(crate) fn of(batch: RecordBatch) -> Self {
        Self { schema: batch.schema(), first: Some(batch), rest: None, connection: PhantomData }
    }

    /// The columns of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn advance(&mut self) -> bergy::Result<Option<RecordBatch>> {
        if let Some(first) = self.first.take() {
            return Ok(Some(first));
        }
        let Some((runner, mut stream)) = self.rest.take() else { return Ok(None) };
        let (batch, stream) = runner.wait(async move { (stream.try_next().await, stream) })?;
        let batch = batch.map_err(|error| Fault::from(error).error)?;
        self.rest = batch.is_some().then_some((runner, stream));
        Ok(batch)
    }
}

impl Iterator for Rows<'_> {
    type Item = bergy::Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.advance().transpose()?.and_then(|batch| {
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(self.schema(), batch.columns().to_vec(), &options)?)
        }))
    }
}

impl std::fmt::Debug for Rows<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Rows").field("schema", &self.schema).finish_non_exhaustive()
    }
}
