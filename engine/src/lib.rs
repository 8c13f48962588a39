//! An embedded transactional table store
