package subscription

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

// State is a subscription at one moment. It never changes.
type State struct {
	// Terms are all that it ever had, oldest first. Without any it has not started.
	Terms []Terms
	// Letters has those that are open or acknowledged, by id.
	Letters map[string]*tidemarkv1.DeadLetter
}

// Terms say what a subscription takes.
type Terms struct {
	*tidemarkv1.Terms
	patterns change.Filter
}

// NewTerms reads the patterns of stored terms.
func NewTerms(stored *tidemarkv1.Terms) (Terms, error) {
	patterns, err := change.ParseFilter(stored.GetTables(), stored.GetExclude(), false)
	return Terms{stored, patterns}, err
}

// Takes reports whether the terms name a logical table, or may name one in a
// database or a source.
func (t Terms) Takes(name change.Name) bool {
	touches := func(p change.Pattern) bool { return p.Touches(name) }
	excludes := func(p change.Pattern) bool {
		written, _ := p.Literal()
		return name.Database != "" && touches(p) && (name.Table != "" || written.Table == "*")
	}
	return (len(t.patterns.Include) == 0 || slices.ContainsFunc(t.patterns.Include, touches)) && !slices.ContainsFunc(t.patterns.Exclude, excludes)
}

// Same reports whether both terms take the same changes.
func (t Terms) Same(other Terms) bool {
	return slices.Equal(t.GetTables(), other.GetTables()) && slices.Equal(t.GetExclude(), other.GetExclude()) && t.GetFilters() == other.GetFilters()
}

func (s *State) take(r *kgo.Record) error {
	if id, ok := strings.CutPrefix(string(r.Key), KeyLetter); ok {
		if r.Value == nil {
			delete(s.Letters, id)
			return nil
		}
		s.Letters[id] = new(tidemarkv1.DeadLetter)
		return topic.ReadMessage(r, s.Letters[id])
	}
	if !strings.HasPrefix(string(r.Key), KeyTerms) {
		return nil
	}
	stored := new(tidemarkv1.Terms)
	if err := topic.ReadMessage(r, stored); err != nil {
		return err
	}
	terms, err := NewTerms(stored)
	if err != nil {
		return fmt.Errorf("%s offset %d is damaged: %w", r.Topic, r.Offset, err)
	}
	s.Terms = append(s.Terms, terms)
	return nil
}

// Current returns the latest terms, which are empty before the first start.
func (s *State) Current() Terms {
	if len(s.Terms) == 0 {
		return Terms{}
	}
	return s.Terms[len(s.Terms)-1]
}

// Start returns where the subscription began. Of instances that began together, the first counts.
func (s *State) Start() *tidemarkv1.SubscriptionStart {
	if len(s.Terms) == 0 {
		return nil
	}
	return s.Terms[0].GetStart()
}

// Since returns the time from which, without a break, the subscription has had its
// present filters and terms that satisfy holds. It is zero if there is none yet.
func (s *State) Since(holds func(Terms) bool) (since change.Micros) {
	for i, t := range slices.Backward(s.Terms) {
		if t.GetFilters() != s.Current().GetFilters() || !holds(t) {
			break
		}
		// Unless they were announced first, an instance may have gone on under other terms.
		if t.GetSince() != 0 && (i == 0 || s.Terms[i-1].Same(t)) {
			since = change.Micros(t.GetSince())
		}
	}
	return since
}

// Sorted returns the letters in the order of their changes, after those that have none.
func (s *State) Sorted() []*tidemarkv1.DeadLetter {
	return slices.SortedFunc(maps.Values(s.Letters), func(a, b *tidemarkv1.DeadLetter) int {
		return cmp.Or(cmp.Compare(a.GetSource(), b.GetSource()), cmp.Compare(a.GetEpoch(), b.GetEpoch()), cmp.Compare(a.GetGsn(), b.GetGsn()),
			cmp.Compare(a.GetRecords().GetFirstOffset(), b.GetRecords().GetFirstOffset()), cmp.Compare(a.GetId(), b.GetId()))
	})
}

// IsOpen reports whether a letter still awaits an operator.
func IsOpen(letter *tidemarkv1.DeadLetter) bool { return letter.GetAcknowledged() == "" }

// Open counts the letters that await an operator.
func (s *State) Open() (count int) {
	for _, letter := range s.Letters {
		if IsOpen(letter) {
			count++
		}
	}
	return count
}
