package journal

import (
	"context"
	"math/big"
	"time"

	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// SaveHealing stores work that is done.
func (j *Journal) SaveHealing(ctx context.Context, h *tidemarkv1.Healing) error {
	message, err := proto.Marshal(h)
	if err != nil {
		return err
	}
	kind, epoch, step := "sweep", h.GetSweep().GetEpoch(), h.GetSweep().GetNumber()
	if c := h.GetCompletion(); c != nil {
		kind, epoch, step = "completion", c.GetEpoch(), c.GetGsn()
	}
	reach := new(big.Int).SetUint64(epoch)
	reach.Lsh(reach, 64).Or(reach, new(big.Int).SetUint64(step))
	return j.insert(ctx, "quality_healings", "source, kind, database, table, reach, message",
		[]any{h.GetSource(), kind, h.GetTable().GetDatabase(), h.GetTable().GetTable(), reach, string(message)})
}

// Healings returns each table's furthest work of each kind. The times are as for Incidents.
func (j *Journal) Healings(ctx context.Context, after change.Micros) (healings []*tidemarkv1.Healing, next change.Micros, err error) {
	next, err = j.news(ctx, "quality_healings", "source, kind, database, table", "reach", after, func(message []byte) error {
		healings = append(healings, new(tidemarkv1.Healing))
		return proto.Unmarshal(message, healings[len(healings)-1])
	})
	return healings, next, err
}

// Lead reports whether a replica is the one to heal, which it stays until it has
// not asked for a term. Two that begin at once may both hear yes, until they ask again.
func (j *Journal) Lead(ctx context.Context, replica string, term time.Duration) (bool, error) {
	return j.lead(ctx, "quality_healers", replica, term)
}

func (j *Journal) lead(ctx context.Context, table, replica string, term time.Duration) (bool, error) {
	var leader string
	var since int64
	find := func() error {
		return j.each(ctx, "argMin(replica, (since, replica)), if(count() = 0, toUnixTimestamp64Micro(now64(6)), min(since))", table,
			"WHERE seen_at > now64(6) - toIntervalMillisecond(?)", []any{&leader, &since}, func() error { return nil }, term.Milliseconds())
	}
	if err := find(); err != nil || leader != "" && leader != replica {
		return false, err
	}
	err := j.insert(ctx, table, "replica, since", []any{replica, since})
	if err == nil && leader == "" {
		err = find()
	}
	return err == nil && leader == replica, err
}
