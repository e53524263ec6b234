package protect

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

const (
	// storedFormat is the first byte of what Save returns. The rest is JSON under gzip.
	storedFormat  = 1
	longestStored = 1 << 30
)

type stored struct {
	Rules       map[string]change.Protection `json:"rules"`
	Shards      []string                     `json:"shards,omitempty"`
	KeyID       string                       `json:"key,omitempty"`
	Tables      []storedTable                `json:"tables,omitempty"`
	Unannounced []Announcement               `json:"unannounced,omitempty"`
}

type storedTable struct {
	Name change.Name `json:"name"`
	memory
}

// Announcement tells a table's consumers that its columns are protected otherwise.
type Announcement struct {
	Table  change.Name    `json:"table"`
	Effect *change.Effect `json:"effect"`
}

// Save returns nil if nothing has changed since it was last called, or p is nil.
func (p *Policy) Save() []byte {
	if p == nil || !p.unsaved {
		return nil
	}
	p.unsaved = false
	s := stored{Rules: map[string]change.Protection{}, Shards: p.shards.Rules(), KeyID: p.keyID, Unannounced: p.unannounced}
	for _, r := range p.rules {
		s.Rules[r.id()] = r.Protection
	}
	for _, name := range p.remembered() {
		s.Tables = append(s.Tables, storedTable{name, *p.tables[name]})
	}
	// Nothing here can fail to be encoded, nor can a buffer fail to be written.
	data := bytes.NewBuffer([]byte{storedFormat})
	compressor := gzip.NewWriter(data)
	_ = json.NewEncoder(compressor).Encode(s)
	_ = compressor.Close()
	return data.Bytes()
}

// load returns a policy that can say what was protected, but has no key to do it with.
func load(data []byte, foldCase bool) (*Policy, error) {
	p := &Policy{tables: map[change.Name]*memory{}}
	if len(data) == 0 {
		return p, nil
	}
	if data[0] != storedFormat {
		return nil, fmt.Errorf("they have format %d and this release reads %d: upgrade Tidemark", data[0], storedFormat)
	}
	decompressor, err := gzip.NewReader(bytes.NewReader(data[1:]))
	if err != nil {
		return nil, err
	}
	var s stored
	if err := json.NewDecoder(io.LimitReader(decompressor, longestStored)).Decode(&s); err != nil {
		return nil, err
	}
	for text, protection := range s.Rules {
		pattern, err := ParsePattern(text)
		if err != nil {
			return nil, err
		}
		p.rules = append(p.rules, &Rule{Pattern: pattern, Protection: protection})
	}
	slices.SortFunc(p.rules, compareRules)
	for _, t := range s.Tables {
		if slices.ContainsFunc(t.Heirs, func(h heir) bool { return findRule(p.rules, h.Rule) == nil }) {
			return nil, errors.New("a table has a rule that is not among them")
		}
		p.tables[t.Name] = &t.memory
	}
	p.keyID, p.unannounced = s.KeyID, s.Unannounced
	p.shards, err = change.ParseShards(s.Shards, foldCase)
	return p, err
}

// Succession is how a policy differs from the one that a stream last ran with.
type Succession struct {
	// Earlier is that one, as it was.
	Earlier *Policy
	// Added are the rules that have yet to be found to match a column.
	Added []*Rule
	// Changed says that some column may be published otherwise from now on.
	Changed bool
}

// Restore carries on from what Save returned, which is empty if there never were
// rules. It refuses a loss of protection, or of the key, that the settings do not confirm.
func (p *Policy) Restore(data []byte, foldCase bool) (s Succession, err error) {
	if s.Earlier, err = load(data, foldCase); err != nil {
		return s, fmt.Errorf("the stored column rules cannot be read: %w", err)
	}
	earlier := s.Earlier
	if err := p.checkSuccession(earlier); err != nil {
		return s, err
	}
	resharded := earlier.Active() && !slices.Equal(p.shards.Rules(), earlier.shards.Rules())
	s.Changed = len(p.rules) != len(earlier.rules) || resharded || p.Active() && p.keyID != earlier.keyID
	for _, r := range p.rules {
		was := findRule(earlier.rules, r.id())
		if was == nil || resharded {
			s.Added = append(s.Added, r)
		}
		s.Changed = s.Changed || was == nil || was.Protection != r.Protection
	}
	for name, m := range earlier.tables {
		kept := *m
		kept.Heirs = slices.DeleteFunc(slices.Clone(m.Heirs), func(h heir) bool { return findRule(p.rules, h.Rule) == nil })
		// A table that had a rule by its logical name keeps it under another.
		for _, r := range p.rules {
			if findRule(earlier.rules, r.id()) != nil && r.namesTable(name, earlier.shards) && !r.namesTable(name, p.shards) {
				kept.Heirs = append(kept.Heirs, heir{Rule: r.id()})
			}
		}
		if p.tables[name] = &kept; !p.For(name).Any() && len(kept.Heirs) == 0 {
			delete(p.tables, name)
		}
	}
	p.unannounced, p.unsaved = earlier.unannounced, s.Changed
	return s, nil
}

func (p *Policy) checkSuccession(earlier *Policy) error {
	var missing, patterns []string
	for _, r := range earlier.rules {
		if findRule(p.rules, r.id()) == nil && !p.lifts(r) {
			missing, patterns = append(missing, r.String()), append(patterns, r.text)
		}
	}
	if missing != nil {
		return fmt.Errorf("the settings lack column rules that this source has run with: %s. Put them back or, to publish what only they protect, start once with --lift-rule '%s'",
			strings.Join(missing, ", "), strings.Join(patterns, ","))
	}
	if hashes(earlier.rules) && hashes(p.rules) {
		return p.checkKey("this source has run with", earlier.keyID)
	}
	return nil
}

func (p *Policy) lifts(r *Rule) bool {
	return slices.ContainsFunc(p.lifted, func(l Pattern) bool { return l.id() == r.id() })
}

func (p *Policy) checkKey(whose string, ids ...string) error {
	if slices.Contains(ids, p.keyID) || p.acceptKey == p.keyID {
		return nil
	}
	return fmt.Errorf("hash-key has the id %s, and %s the key %s, so no new hash would equal an old one. Put that key back or, to change it, give --accept-hash-key %[1]s once",
		p.keyID, whose, strings.Join(ids, " and "))
}

// Announce keeps an announcement until it is taken.
func (p *Policy) Announce(a Announcement) { p.unannounced, p.unsaved = append(p.unannounced, a), true }

// TakeAnnouncement returns the next, if there is one.
func (p *Policy) TakeAnnouncement() (a Announcement, ok bool) {
	if p == nil || len(p.unannounced) == 0 {
		return a, false
	}
	a, p.unannounced, p.unsaved = p.unannounced[0], p.unannounced[1:], true
	return a, true
}
