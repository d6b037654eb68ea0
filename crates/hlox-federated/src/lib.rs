//! Splits federated programs into MapReduce form.
