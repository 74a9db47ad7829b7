//! The `sql:` component: transactions, pooled connections and cancelled queries.
