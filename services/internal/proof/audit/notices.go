package audit

import (
	"cmp"
	"context"
	"slices"
	"strings"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
)

// Notice is a notice without its text.
type Notice struct {
	change.Names
	Op     change.Op
	GSN    uint64
	Time   change.Micros
	Effect *change.Effect
}

// Notices returns those of an entry's notices that Kafka still has, in order. It
// waits for neither the loader nor a repair.
func (a *Auditor) Notices(ctx context.Context, e *tidemarkv1.LedgerEntry) (notices []Notice, err error) {
	partitions := slices.DeleteFunc(slices.Clone(e.GetPartitions()), func(p *tidemarkv1.PartitionRange) bool {
		return !strings.HasPrefix(p.GetTopic(), a.namespace.Notices(""))
	})
	decoder := consumer.NewDecoder(consumer.NewDefinitions(a.client, a.connection, a.namespace))
	err = a.eachChange(ctx, decoder, RangeOf(e), partitions, func(c *change.Change) error {
		name := func(n change.Name) change.Name {
			return change.Name{Database: strings.Clone(n.Database), Table: strings.Clone(n.Table)}
		}
		notices = append(notices, Notice{change.Names{Name: name(c.Table.Name), Shard: name(c.Table.Shard)}, c.Op, c.GSN, c.Time, c.Effect})
		return nil
	})
	slices.SortFunc(notices, func(a, b Notice) int { return cmp.Compare(a.GSN, b.GSN) })
	return notices, err
}
