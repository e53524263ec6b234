package quality

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
)

const (
	resolvedShownFor = 30 * 24 * time.Hour
	// mergedShownFor is short, as a table that cascades all day has thousands a day.
	mergedShownFor = time.Hour
)

// incidentView is the incidents at one moment. It never changes.
type incidentView struct {
	// standing has those that are neither resolved nor healed, oldest first.
	standing, resolved []*tidemarkv1.Incident
	// healed has each table's stretches, oldest first.
	healed map[sourceTable][]stretch
	// all is oldest first.
	all              func() []*tidemarkv1.Incident
	acknowledgements []acknowledgement
	refreshed        time.Time
}

type sourceTable struct {
	source string
	name   change.Name
}

// stretch is a healed incident, with its times at hand.
type stretch struct {
	first, last, healed change.Micros
	incident            *tidemarkv1.Incident
}

func isHealed(i *tidemarkv1.Incident) bool {
	return i.GetHealedTime() != nil && i.GetState() != stateResolved
}

func isForgotten(i *tidemarkv1.Incident) bool {
	age := time.Since(i.GetUpdated().AsTime())
	return i.GetState() == stateResolved && (age > resolvedShownFor || i.GetMergedInto() != "" && age > mergedShownFor)
}

func byFirstTime(a, b *tidemarkv1.Incident) int {
	return cmp.Or(cmp.Compare(micros(a.GetFirstTime()), micros(b.GetFirstTime())), cmp.Compare(a.GetId(), b.GetId()))
}

// with returns a view in which some incidents replace those with their ids. Its cost
// does not grow with the healed incidents of other tables, nor with any while one only widens.
func (v incidentView) with(changed, old map[string]*tidemarkv1.Incident) incidentView {
	replaced := func(i *tidemarkv1.Incident) bool { return changed[i.GetId()] != nil }
	v.standing = slices.DeleteFunc(slices.Clone(v.standing), replaced)
	v.resolved = slices.DeleteFunc(slices.Clone(v.resolved), func(i *tidemarkv1.Incident) bool { return replaced(i) || isForgotten(i) })
	touched := map[sourceTable][]stretch{}
	for id, i := range changed {
		key := sourceTable{i.GetSource(), audit.NameOf(i)}
		if _, seen := touched[key]; !seen && (isHealed(i) || isHealed(old[id])) {
			touched[key] = slices.DeleteFunc(slices.Clone(v.healed[key]), func(st stretch) bool { return replaced(st.incident) })
		}
		switch {
		case isHealed(i):
			touched[key] = append(touched[key], stretch{micros(i.GetFirstTime()), micros(i.GetLastTime()), micros(i.GetHealedTime()), i})
		case i.GetState() != stateResolved:
			v.standing = append(v.standing, i)
		case !isForgotten(i):
			v.resolved = append(v.resolved, i)
		}
	}
	slices.SortFunc(v.standing, byFirstTime)
	if len(touched) > 0 {
		v.healed = maps.Clone(v.healed)
	}
	for key, stretches := range touched {
		slices.SortFunc(stretches, func(a, b stretch) int { return cmp.Compare(a.first, b.first) })
		v.healed[key] = stretches
	}
	standing, resolved, healed := v.standing, v.resolved, v.healed
	v.all = sync.OnceValue(func() []*tidemarkv1.Incident {
		all := slices.Concat(standing, resolved)
		for _, stretches := range healed {
			for _, st := range stretches {
				all = append(all, st.incident)
			}
		}
		slices.SortFunc(all, byFirstTime)
		return all
	})
	return v
}

// stretchesOf returns those of a source that can concern a pattern, by table.
func (v *incidentView) stretchesOf(source string, pattern change.Pattern) (found [][]stretch) {
	if name, literal := pattern.Literal(); literal {
		for _, name := range enclosing(name) {
			found = append(found, v.healed[sourceTable{source, name}])
		}
		return found
	}
	for key, stretches := range v.healed {
		if key.source == source && pattern.Touches(key.name) {
			found = append(found, stretches)
		}
	}
	return found
}

// lastHealed returns the latest n healed incidents, oldest first.
func (v *incidentView) lastHealed(n int) (latest []*tidemarkv1.Incident) {
	for _, stretches := range v.healed {
		for _, st := range stretches[max(0, len(stretches)-n):] {
			latest = append(latest, st.incident)
		}
	}
	slices.SortFunc(latest, byFirstTime)
	return latest[max(0, len(latest)-n):]
}
