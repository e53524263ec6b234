package journal

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// SaveVerification replaces a table's last one.
func (j *Journal) SaveVerification(ctx context.Context, v *tidemarkv1.Verification) error {
	message, err := proto.Marshal(v)
	if err != nil {
		return err
	}
	return j.insert(ctx, "quality_verifications", "database, table, message", []any{v.GetDatabase(), v.GetTable(), string(message)})
}

// Verifications is like Incidents, for each table's last verification.
func (j *Journal) Verifications(ctx context.Context, after change.Micros) (all []*tidemarkv1.Verification, next change.Micros, err error) {
	next, err = j.news(ctx, "quality_verifications", "database, table", "stored_at", after, func(message []byte) error {
		all = append(all, new(tidemarkv1.Verification))
		return proto.Unmarshal(message, all[len(all)-1])
	})
	return all, next, err
}

// LeadVerifying is like Lead, for the replica that verifies.
func (j *Journal) LeadVerifying(ctx context.Context, replica string, term time.Duration) (bool, error) {
	return j.lead(ctx, "quality_verifiers", replica, term)
}
