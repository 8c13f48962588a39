//! The leaf of a physical plan: each partition reads one share of an engine scan.

use std::fmt;
use std::sync::Arc;

use bergy::{Batches, Scan};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, make_array};
use datafusion::arrow::datatypes::{DataType, Float32Type, Float64Type, SchemaRef};
use datafusion::common::scalar::copy_array_data;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use futures::{StreamExt, TryStreamExt, stream};

use crate::fault::external;

pub struct ScanExec {
    label: String,
    /// `None` in a plan that is only asked for estimates.
    scan: Option<Scan>,
    statistics: Arc<Statistics>,
    properties: Arc<PlanProperties>,
}

impl ScanExec {
    pub fn new(
        label: String,
        scan: Option<Scan>,
        schema: SchemaRef,
        parts: usize,
        statistics: Statistics,
    ) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(parts),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let properties = Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative));
        Self { label, scan, statistics: Arc::new(statistics), properties }
    }

    fn parts(&self) -> usize {
        self.properties.partitioning.partition_count()
    }
}

impl fmt::Debug for ScanExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let schema = self.schema();
        let columns: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        write!(f, "BergyScan: {}, columns=[{}], parts={}", self.label, columns.join(", "), self.parts())
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "BergyScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let Some(scan) = self.scan.clone() else { return internal_err!("a plan for estimates was run") };
        let scan = scan.part(partition, self.parts());
        Ok(stream_of(move || scan.run(), self.schema(), &context))
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        if args.partition().is_none() {
            return Ok(self.statistics.clone());
        }
        let mut share = Statistics::clone(&self.statistics);
        share.num_rows = share.num_rows.map(|rows| rows.div_ceil(self.parts()));
        share.total_byte_size = share.total_byte_size.map(|bytes| bytes.div_ceil(self.parts()));
        Ok(Arc::new(share))
    }
}

/// The engine's rows in batches of the session's size. `open` is called at the first poll.
pub fn stream_of(
    open: impl FnOnce() -> bergy::Result<Batches> + Send + 'static,
    schema: SchemaRef,
    context: &TaskContext,
) -> SendableRecordBatchStream {
    let size = context.session_config().batch_size();
    // Decoding is CPU work, so it runs on the polling thread, as DataFusion's own readers do.
    let batches = stream::once(async move { open().map(stream::iter) }).try_flatten();
    let columns = schema.clone();
    let pieces = batches.map_err(external).map_ok(move |batch| {
        let columns = columns.clone();
        stream::iter((0..batch.num_rows()).step_by(size)).map(move |start| cut(&batch, start, size, &columns))
    });
    Box::pin(cooperative(RecordBatchStreamAdapter::new(schema, pieces.try_flatten().boxed())))
}

/// Up to `size` rows from `start`, in buffers of their own: DataFusion would charge a slice for all
/// the memory of its parent.
fn cut(batch: &RecordBatch, start: usize, size: usize, schema: &SchemaRef) -> Result<RecordBatch> {
    let rows = size.min(batch.num_rows() - start);
    let column = |column: &ArrayRef| {
        if rows == batch.num_rows() {
            return with_plain_nans(column.clone());
        }
        with_plain_nans(make_array(copy_array_data(&column.slice(start, rows).to_data())))
    };
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        batch.columns().iter().map(column).collect(),
        &options,
    )?)
}

/// DataFusion orders NaNs by their bits, and puts one with the sign bit below all numbers. To the
/// engine all NaNs are one value, above all numbers.
fn with_plain_nans(column: ArrayRef) -> ArrayRef {
    macro_rules! plain {
        ($arrow:ty, $nan:expr) => {{
            let floats = column.as_primitive::<$arrow>();
            if !floats.values().iter().fold(false, |found, value| found | value.is_nan()) {
                return column;
            }
            Arc::new(floats.unary::<_, $arrow>(|value| if value.is_nan() { $nan } else { value }))
        }};
    }
    match column.data_type() {
        DataType::Float32 => plain!(Float32Type, f32::NAN),
        DataType::Float64 => plain!(Float64Type, f64::NAN),
        _ => column,
    }
}
