//! The end of a Parquet file, mended so that older readers take it.
//!
//! The parquet crate gives float columns the order `IEEE_754_TOTAL_ORDER`, and has no setting for another.
//! Polars up to 1.41 and DataFusion 50 refuse such a file. The bounds that it writes are also right under
//! `TYPE_ORDER`, where a reader ignores a bound of NaN and takes a zero for both signs.

/// A `ColumnOrder` in Thrift's compact protocol: the union's field, and the ends of its struct and of the union.
const TYPE_ORDER: [u8; 3] = [0x1c, 0, 0];
const IEEE_754_TOTAL_ORDER: [u8; 3] = [0x2c, 0, 0];

/// The list of orders is the footer's last field. Then come the footer's end, its length and "PAR1".
const AFTER_ORDERS: usize = 1 + 4 + 4;

/// Gives every column `TYPE_ORDER`. `tail` is the end, with the whole footer, of an unencrypted file that the
/// parquet crate wrote.
pub fn use_type_defined_orders(tail: &mut [u8]) {
    let end = tail.len().saturating_sub(AFTER_ORDERS);
    let (_, orders) = tail[..end].as_rchunks_mut::<3>();
    // The list's header does not end with a zero, so this stops there.
    let is_order = |order: &&mut [u8; 3]| [TYPE_ORDER, IEEE_754_TOTAL_ORDER].contains(order);
    orders.iter_mut().rev().take_while(is_order).for_each(|order| *order = TYPE_ORDER);
}
