package mirror

import (
	"context"
	"fmt"
)

// minLoad is the fewest changes on which asking whether they are all new can save its own cost.
const minLoad = 5000

// isAllNew reports whether each change of a batch is to a row of its own, of which
// there is no last version, as in a load or a first snapshot. It may say no in error.
func (s *Store) isAllNew(ctx context.Context, b *batch) (bool, error) {
	if b.count < minLoad || b.hasBefores || b.partial || b.own().keyless() {
		return false, nil
	}
	// A load mostly brings a range of keys that the mirror has none of, which is cheaper to ask than about each.
	first := b.table.orderValues("key")[0]
	span := nested(fmt.Sprintf("(uniqExact(bitXor(xxh3(key), shard)), countIf(isNull(%[1]s)), min(%[1]s), max(%[1]s))", first), b.rows(false))
	var distinct, apart bool
	err := s.one(ctx, fmt.Sprintf("WITH (%s) AS span SELECT toBool(ifNull(span.1 = %d, 0)), toBool(ifNull(span.2 = 0 AND (SELECT count() FROM "+
		"(SELECT 1 FROM %s WHERE %s AND %s BETWEEN span.3 AND span.4 AND %s LIMIT 1)) = 0, 0))%s",
		span, b.count, b.storage, isLast, orderColumn(0), among(b.shards), oneCore), &distinct, &apart)
	if err != nil || !distinct || apart {
		return distinct, err
	}
	var held uint64
	err = s.one(ctx, nested("count()", b.held("id"))+oneCore, &held)
	return held == 0, err
}
