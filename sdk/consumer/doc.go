// Package consumer reads Tidemark's topics as changes, in whatever format they were
// written. It sees committed records only, and never passes over one in silence.
//
// RunTransactions gives plugins whole transactions, in each source's order. Run gives
// a Handler each partition's changes in order, and spreads one source over a group.
// Before and After read a change's columns as typed values.
package consumer
