package audit

import (
	"context"
	"math"
	"slices"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
)

// Damage is how one table's history differs from the ledger within a span.
type Damage struct {
	Missing, Duplicated, Altered uint64
	// The range and the times are those of the damaged changes. Without Kafka's
	// copy they are the narrowest that history and the ledger allow.
	FirstGSN, LastGSN   uint64
	FirstTime, LastTime change.Micros
	UOWBefore           uint64
	// InKafka says that Kafka has all of the table's changes, as the ledger gives them.
	InKafka bool

	published topic.Tally
	// wrong has the changes of which history holds a row that it should not.
	wrong  []uint64
	reload map[uint64]bool
}

func (d *Damage) include(gsn, uowBefore uint64, first, last change.Micros) {
	d.FirstGSN, d.LastGSN, d.UOWBefore = min(d.FirstGSN, gsn), max(d.LastGSN, gsn), min(d.UOWBefore, uowBefore)
	d.FirstTime, d.LastTime = min(d.FirstTime, first), max(d.LastTime, last)
}

type storedRow struct {
	gsn    uint64
	damage *Damage
}

type storedCopies struct {
	count   uint64
	content uint64
}

// Locate compares each change of the tables in history with Kafka's copy.
func (a *Auditor) Locate(ctx context.Context, span *tidemarkv1.Span, tables Tables) (map[change.Name]*Damage, error) {
	r, found := RangeOf(span.GetEntry()), map[change.Name]*Damage{}
	for name := range tables {
		found[name] = &Damage{FirstGSN: math.MaxUint64, UOWBefore: math.MaxUint64, FirstTime: math.MaxInt64, reload: map[uint64]bool{}}
	}
	stored, storedCount, present := map[storedRow]storedCopies{}, map[*Damage]uint64{}, make([]bool, Changes(span.GetEntry()))
	err := a.history.EachHash(ctx, r, func(gsn uint64, name change.Name, content uint64) {
		present[gsn-r.First] = true
		if d := found[name]; d != nil {
			stored[storedRow{gsn, d}] = storedCopies{stored[storedRow{gsn, d}].count + 1, content}
			storedCount[d]++
		}
	})
	if err != nil {
		return nil, err
	}
	reloadable := make([]bool, len(present))
	err = a.eachPublished(ctx, span, func(c *change.Change, tally topic.Tally) error {
		reloadable[c.GSN-r.First] = true
		if d := found[c.Table.Name]; d != nil {
			d.published.Merge(tally)
			d.judge(c, stored[storedRow{c.GSN, d}], tally.Content)
			delete(stored, storedRow{c.GSN, d})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	ledger := map[*Damage]*tidemarkv1.TableTally{}
	for _, t := range span.GetEntry().GetTables() {
		ledger[found[NameOf(t)]] = t
	}
	for _, d := range found {
		if d.InKafka = d.published == tallyOf(ledger[d]); !d.InKafka {
			d.estimate(span, ledger[d], storedCount[d], present)
		}
	}
	first, last := timesOf(span)
	for row, copies := range stored { // rows that were never published for this table
		if d := row.damage; d.InKafka {
			d.Duplicated, d.wrong = d.Duplicated+copies.count, append(d.wrong, row.gsn)
			d.include(row.gsn, span.GetUowBefore(), first, last)
		}
	}
	for name, d := range found {
		// Such a row may be the only copy of another table's change.
		d.InKafka = d.InKafka && !slices.ContainsFunc(d.wrong, func(gsn uint64) bool { return !reloadable[gsn-r.First] })
		if d.LastGSN == 0 { // it was mended meanwhile
			delete(found, name)
		}
	}
	return found, nil
}

func (d *Damage) judge(c *change.Change, stored storedCopies, content uint64) {
	switch {
	case stored.count == 0:
		d.Missing++
	case stored.count > 1:
		d.Duplicated, d.wrong = d.Duplicated+stored.count-1, append(d.wrong, c.GSN)
	case stored.content != content:
		d.Altered, d.wrong = d.Altered+1, append(d.wrong, c.GSN)
	default:
		return
	}
	d.reload[c.GSN] = true
	d.include(c.GSN, c.UOW-1, c.Time, c.Time)
}

// estimate describes damage for which Kafka's copy is gone.
func (d *Damage) estimate(span *tidemarkv1.Span, ledger *tidemarkv1.TableTally, stored uint64, present []bool) {
	r, holes := RangeOf(span.GetEntry()), uint64(0)
	first, last := timesOf(span)
	if ledger != nil {
		first, last = change.Micros(ledger.GetFirstTime()), change.Micros(ledger.GetLastTime())
	}
	for i, there := range present {
		if !there && stored < ledger.GetCount() {
			holes++
			d.include(r.First+uint64(i), span.GetUowBefore(), first, last)
		}
	}
	if holes == 0 {
		d.include(r.First, span.GetUowBefore(), first, last)
		d.include(r.Last, span.GetUowBefore(), first, last)
	}
	switch {
	case stored < ledger.GetCount():
		d.Missing = ledger.GetCount() - stored
	case stored > ledger.GetCount():
		d.Duplicated = stored - ledger.GetCount()
	default:
		d.Altered = max(d.Altered, 1)
	}
}

func timesOf(span *tidemarkv1.Span) (first, last change.Micros) {
	first = math.MaxInt64
	for _, t := range span.GetEntry().GetTables() {
		first, last = min(first, change.Micros(t.GetFirstTime())), max(last, change.Micros(t.GetLastTime()))
	}
	return first, last
}

// Repair reloads the damaged changes that Kafka has, and nothing else. Rows are
// removed only where Kafka's copy of their table agrees with the ledger.
func (a *Auditor) Repair(ctx context.Context, span *tidemarkv1.Span, found map[change.Name]*Damage) error {
	const blockRows = 20_000
	var wrong []uint64
	for _, d := range found {
		if d.InKafka {
			wrong = append(wrong, d.wrong...)
		}
	}
	if err := a.history.Delete(ctx, RangeOf(span.GetEntry()), wrong); err != nil {
		return err
	}
	removed := map[uint64]bool{}
	for _, gsn := range wrong {
		removed[gsn] = true
	}
	block := history.NewBlock()
	store := func() error {
		defer block.Reset()
		a.writing.Lock()
		defer a.writing.Unlock()
		return a.history.Insert(ctx, block)
	}
	err := a.eachPublished(ctx, span, func(c *change.Change, _ topic.Tally) error {
		if d := found[c.Table.Name]; !removed[c.GSN] && (d == nil || !d.reload[c.GSN]) {
			return nil
		}
		if block.Add(c); block.Rows() < blockRows {
			return nil
		}
		return store()
	})
	if err != nil {
		return err
	}
	return store()
}
