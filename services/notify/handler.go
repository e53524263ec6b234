package notify

import (
	"cmp"
	"context"
	"slices"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/notify/filter"
)

const (
	// maxBound bounds the table versions for which a filter is kept.
	maxBound = 50_000
	// keptBytes is the largest buffer that is used again.
	keptBytes = 32 << 20
)

// item is a change that is to be delivered.
type item struct {
	change.ID
	time  change.Micros
	table change.Name
	json  []byte
}

// selector filters changes, and keeps those that pass as JSON.
type selector struct {
	*Subscription
	// bound has nil for a table that is not taken.
	bound map[*change.Table]*filter.Bound
	items []item
	text  []byte
}

func newSelector(s *Subscription) selector {
	return selector{Subscription: s, bound: map[*change.Table]*filter.Bound{}}
}

func (s *selector) add(c *change.Change) (taken bool, err error) {
	bound, known := s.bound[c.Table]
	if !known {
		if s.Terms.Takes(c.Table.Name) {
			bound = s.Filter.Bind(c.Table)
		}
		if len(s.bound) >= maxBound {
			clear(s.bound)
		}
		if !c.Op.IsNotice() { // each has a Table of its own
			s.bound[c.Table] = bound
		}
	}
	if bound == nil {
		return false, nil
	}
	if taken, err = bound.Takes(c); !taken {
		return false, err
	}
	// The SQL that made a row can hold the values of rows that the filter keeps back.
	shown := *c
	if !c.Op.IsNotice() {
		shown.Statement = ""
	}
	start := len(s.text)
	s.text = shown.AppendJSON(s.text)
	s.items = append(s.items, item{c.ID, c.Time, c.Table.Name, s.text[start:]})
	return true, nil
}

// handler is a consumer.Handler. It fills one batch while the courier delivers the one before.
type handler struct {
	selector
	courier    *courier
	checkTerms func(context.Context) error

	skipped  bool
	rejected []*tidemarkv1.DeadLetter
	// The memory of the batch before, which is free at the next Seal.
	spareItems []item
	spareText  []byte
}

func newHandler(c *courier, checkTerms func(context.Context) error) *handler {
	return &handler{selector: newSelector(c.Subscription), courier: c, checkTerms: checkTerms}
}

func (h *handler) Change(c *change.Change) error {
	taken, err := h.add(c)
	if err != nil {
		return run.StopError{Cause: err}
	}
	h.skipped = h.skipped || !taken
	return nil
}

func (h *handler) Reject(r *consumer.Rejection) error {
	h.rejected = append(h.rejected, letterOfRejection(r))
	return nil
}

func (h *handler) Seal() func(context.Context) error {
	items, text, rejected, skipped := h.items, h.text, h.rejected, h.skipped
	clear(h.spareItems)
	h.items, h.text, h.rejected, h.skipped = h.spareItems[:0], h.spareText[:0], nil, false
	if h.spareItems, h.spareText = items, text; cap(text) > keptBytes {
		h.spareItems, h.spareText = nil, nil
	}
	return func(ctx context.Context) error {
		// Newer terms may want what ours have skipped, and are promised all that is read after them.
		if skipped {
			if err := h.checkTerms(ctx); err != nil {
				return err
			}
		}
		// What was read together goes back into commit order, across partitions.
		slices.SortFunc(items, func(a, b item) int {
			if a.Source != b.Source || a.Epoch != b.Epoch {
				return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Epoch, b.Epoch))
			}
			return cmp.Compare(a.GSN, b.GSN)
		})
		return h.courier.deliverAll(ctx, items, rejected)
	}
}
