package catalog

import (
	"maps"
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Adopt takes what is unknown in c and known in other, which must be at the
// same place in the log. It returns the tables whose definitions it gained.
func (c *Catalog) Adopt(other *Catalog) []change.Name { return c.merge(other, false) }

// Override takes all that other knows, and returns the tables whose definitions it took.
func (c *Catalog) Override(other *Catalog) []change.Name { return c.merge(other, true) }

func (c *Catalog) merge(other *Catalog, otherWins bool) (gained []change.Name) {
	// What is not listed takes its state from its database, so all is decided
	// before anything is changed.
	tables := map[change.Name]entry{}
	databases := map[string]database{}
	for _, from := range []*Catalog{c, other} {
		for name := range from.tables {
			mine, theirs := c.entry(name), other.entry(name)
			switch {
			case !theirs.unknown() && (otherWins || mine.unknown()), mine.shape.lacksCharset() && theirs.shape != nil:
				tables[name] = theirs
			case mine.unknown() && theirs.unknown() && (mine.why == neverSeen || otherWins && theirs.why != neverSeen):
				tables[name] = entry{why: theirs.why, keys: unionOfKeys(mine.keys, theirs.keys)}
			default:
				tables[name] = mine
			}
			databases[name.Database] = database{}
		}
		for name := range from.databases {
			databases[name] = database{}
		}
	}
	for name := range databases {
		first, second := c.database(name), other.database(name)
		if otherWins {
			first, second = second, first
		}
		databases[name] = first.filledFrom(second)
	}

	for name, d := range databases {
		c.putDatabase(name, d)
	}
	if other.complete && !c.complete {
		c.complete, c.unsaved = true, true
	}
	for _, name := range sortedNames(maps.Keys(tables)) {
		e := tables[name]
		old, listed := c.tables[name]
		e.shadowed = old.shadowed && !e.absent()
		if e.shape != nil && e.shape == other.tables[name].shape && (otherWins || old.shape == nil || old.shape.lacksCharset()) {
			gained = append(gained, name)
		}
		if !listed || !old.equal(e) {
			c.put(name, e)
		}
	}
	return gained
}

func (s *shape) lacksCharset() bool {
	return s != nil && (s.Charset == "" || slices.ContainsFunc(s.Columns, column.lacksCharset))
}

func (c column) lacksCharset() bool {
	return c.Charset == "" && (isString(c.Type) || isLabelled(c.Type))
}

func (e entry) equal(other entry) bool {
	alike := e.shape == other.shape || e.shape != nil && other.shape != nil && e.shape.encoded == other.shape.encoded
	return alike && e.why == other.why && slices.EqualFunc(e.keys, other.keys, foreignKey.equal)
}

func (d database) filledFrom(other database) database {
	switch {
	case d == database{}:
		return other
	case d.Exists && other.Exists:
		if d.Charset == "" {
			d.Charset = other.Charset
		}
		d.Complete = d.Complete || other.Complete
	}
	return d
}
