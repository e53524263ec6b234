package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

type indexKind uint8

const (
	plain indexKind = iota
	unique
	primary
)

const primaryName = "PRIMARY"

// index is followed because a unique one can become the key, and because any
// takes a name that a unique one would otherwise get.
type index struct {
	Name  string    `json:"name"`
	Kind  indexKind `json:"kind,omitempty"`
	Parts []part    `json:"parts,omitempty"`
	// Hash marks a unique index that MariaDB keeps through a hidden column.
	Hash bool `json:"hash,omitempty"`
	// Doubtful marks one that may not exist. The server adds an index for a foreign
	// key and drops it for a better one in silence, and does not show which it added.
	Doubtful bool `json:"doubtful,omitempty"`
	// Guessed marks a Name that may really have a number after it, since the name
	// of a doubtful index may have been in the way.
	Guessed bool `json:"guessed,omitempty"`
}

// part is a column of an index or, with no Column, an expression.
type part struct {
	Column string `json:"column,omitempty"`
	// Prefix is in characters, and zero for the whole column.
	Prefix int `json:"prefix,omitempty"`
}

// mayBeNamed reports whether the server may know the index by a name.
func (x index) mayBeNamed(name string) bool {
	return sameName(x.Name, name) || x.Guessed && isNumbered(name, x.Name)
}

func (x index) isSurelyNamed(name string) bool {
	return sameName(x.Name, name) && !x.Guessed && !x.Doubtful
}

// isNumbered reports whether name is stem with a number after it, as in a_2.
func isNumbered(name, stem string) bool {
	i := strings.LastIndexByte(name, '_')
	_, err := strconv.Atoi(name[i+1:])
	return i >= 0 && err == nil && sameName(name[:i], stem)
}

// takeIndex removes the index that a statement names, and returns its place. If
// it cannot tell which that is, those that it may be become doubtful.
func takeIndex(indexes []index, t target) (rest []index, taken *index, at int, err error) {
	at = slices.IndexFunc(indexes, func(x index) bool { return x.isSurelyNamed(t.name) })
	if at < 0 {
		var candidates []int
		for i, x := range indexes {
			if x.mayBeNamed(t.name) {
				candidates = append(candidates, i)
			}
		}
		switch {
		case len(candidates) == 0 && !t.conditional:
			return nil, nil, 0, fmt.Errorf("it names the index `%s`, which the catalogue does not have", t.name)
		case len(candidates) != 1 || t.conditional && indexes[candidates[0]].Guessed:
			for _, i := range candidates {
				indexes[i].Doubtful = true
			}
			return slices.DeleteFunc(indexes, func(x index) bool { return x.Doubtful && !x.Guessed && sameName(x.Name, t.name) }), nil, 0, nil
		}
		at = candidates[0]
	}
	taken = new(indexes[at])
	return slices.Delete(indexes, at, at+1), taken, at, nil
}

// addIndex names an index as the server would, and appends it.
func addIndex(indexes []index, x index) []index {
	switch {
	case x.Kind == primary:
		x.Name = primaryName
	case x.Name == "":
		stem := x.stem()
		x.Name = stem
		for n := 2; sameName(x.Name, primaryName) || slices.ContainsFunc(indexes, func(o index) bool { return o.isSurelyNamed(x.Name) }); n++ {
			x.Name = stem + "_" + strconv.Itoa(n)
		}
		if slices.ContainsFunc(indexes, func(o index) bool { return o.mayBeNamed(x.Name) }) {
			x.Name, x.Guessed = stem, true
		}
	}
	if !x.Doubtful && !x.Guessed {
		// The statement succeeded, so no other has that name.
		indexes = slices.DeleteFunc(indexes, func(o index) bool { return !o.Guessed && sameName(o.Name, x.Name) })
	}
	return append(indexes, x)
}

func (x index) stem() string {
	if x.Kind == primary {
		return primaryName
	}
	return cmp.Or(x.Name, x.Parts[0].Column, "functional_index")
}

// mayGiveWayTo reports whether the server would drop x for other, had it added x itself.
func (x index) mayGiveWayTo(other index) bool {
	n := len(x.Parts)
	return x.Kind == plain && n <= len(other.Parts) &&
		slices.EqualFunc(x.Parts, other.Parts[:n], func(a, b part) bool { return sameName(a.Column, b.Column) })
}

// sortIndexes puts the unique indexes in the server's order. declared has the
// columns before the primary key made any NOT NULL, which is how the server
// sees them until it comes to that key.
func (s *shape) sortIndexes(declared []column) {
	byRank := map[int][]index{}
	for _, x := range s.Indexes {
		if x.Kind == primary {
			declared = s.Columns
		}
		rank := x.rank(declared)
		byRank[rank] = append(byRank[rank], x)
	}
	s.Indexes = nil
	for _, rank := range slices.Sorted(maps.Keys(byRank)) {
		s.Indexes = append(s.Indexes, byRank[rank]...)
	}
}

// rank is higher for an index that is less fit to be the key.
func (x index) rank(columns []column) int {
	const notPrimary, virtual, partial, nullable, hashed, notUnique = 1, 2, 4, 8, 16, 32
	switch {
	case x.Kind == primary:
		return 0
	case x.Kind == plain:
		return notUnique
	case x.Hash:
		return hashed
	}
	rank := notPrimary
	for _, p := range x.Parts {
		c := column{Column: change.Column{Nullable: true}, Virtual: true} // an expression
		if i := findColumn(columns, p.Column); i >= 0 {
			c = columns[i]
		}
		for flaw, has := range map[int]bool{virtual: c.Virtual, partial: !p.coversAllOf(c), nullable: c.Nullable} {
			if has {
				rank |= flaw
			}
		}
	}
	return rank
}

func (s *shape) hasPrimaryKey() bool { return len(s.Indexes) > 0 && s.Indexes[0].Kind == primary }

// keyDependsOnOrder is true of a table with several unique indexes and no primary key.
func (s *shape) keyDependsOnOrder() bool {
	return len(s.Indexes) > 1 && s.Indexes[0].Kind == unique && s.Indexes[1].Kind == unique
}

var keyBytes = map[change.Type]int{
	change.TinyInt: 1, change.SmallInt: 2, change.MediumInt: 3, change.Int: 4, change.BigInt: 8, change.Float: 4, change.Double: 8,
	change.Year: 1, change.Date: 3, change.Time: 3, change.DateTime: 5, change.Timestamp: 4, change.Enum: 1, change.Set: 1,
	change.UUID: 16, change.INet4: 4, change.INet6: 16,
}

// outgrowsTree reports whether MariaDB needs a hash for a unique index.
func (s *shape) outgrowsTree(x index) (bool, error) {
	limit := 3072
	if s.Engine == "myisam" {
		limit = 1000
	}
	var least, most int
	for _, p := range x.Parts {
		i := findColumn(s.Columns, p.Column)
		if i < 0 {
			return false, errNoColumn(p.Column)
		}
		switch c := s.Columns[i]; {
		case isText(c.Type) && p.Prefix == 0:
			return true, nil
		case isString(c.Type):
			small, large := characterBytes(c.Charset)
			least, most = least+small*cmp.Or(p.Prefix, c.Length), most+large*cmp.Or(p.Prefix, c.Length)
		default:
			size := cmp.Or(keyBytes[c.Type], c.Length/2+1)
			least, most = least+size, most+size
		}
	}
	if least <= limit && most > limit {
		return false, fmt.Errorf("the index `%s`: %w", x.Name, errSizeUnknown)
	}
	return most > limit, nil
}

// hasChosenHash reports whether an index has a hash only because USING HASH
// asked for one. MariaDB forgets that when it next rebuilds the definition.
func (s *shape) hasChosenHash() bool {
	return slices.ContainsFunc(s.Indexes, func(x index) bool {
		if !x.Hash {
			return false
		}
		needed, _ := s.outgrowsTree(x)
		return !needed
	})
}
