package change

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// shardRule is one rule of the form physical=logical.
type shardRule struct {
	from, to [2]template // the database, then the table
	// exempt says that what matches keeps its name. There is then no `to`.
	exempt   bool
	foldCase bool
}

// template is one part of a name in a rule.
type template struct {
	// Each piece is *, ?, #, a kept part such as {table}, or plain text.
	pieces []string
	// expression has a group for each of kept.
	expression *regexp.Regexp
	kept       []string
}

// keptParts holds what a rule's parts in braces stand for.
type keptParts map[string]string

var templatePiece = regexp.MustCompile(`\{\w+\}|[*?#{}]|[^*?#{}]+`)

func isKept(piece string) bool     { return len(piece) > 2 && piece[0] == '{' }
func isWildcard(piece string) bool { return piece == "*" || piece == "?" || piece == "#" }

func parseShardRule(text string, foldCase bool) (rule shardRule, err error) {
	rule.foldCase = foldCase
	from, to, _ := strings.Cut(text, "=")
	switch {
	case text == noShards:
		return rule, errors.New("off stands alone; to exempt some tables, put a rule such as 'shop.sales_20??=off' first")
	case from == "" || to == "" || strings.Contains(to, "="):
		return rule, errors.New("write auto, off or physical=logical, as in 'shop*.orders_*=shop.orders'")
	}
	if rule.from, err = parseTemplates(from, foldCase); err != nil {
		return rule, err
	}
	kept := slices.Concat(rule.from[0].kept, rule.from[1].kept)
	for i, part := range kept {
		if slices.Contains(kept[:i], part) {
			return rule, fmt.Errorf("%s stands twice before the =; give each part a name of its own", part)
		}
	}
	if rule.exempt = to == noShards; rule.exempt {
		return rule, nil
	}
	if rule.to, err = parseTemplates(to, false); err != nil {
		return rule, err
	}
	for _, piece := range slices.Concat(rule.to[0].pieces, rule.to[1].pieces) {
		switch {
		case isWildcard(piece):
			return rule, fmt.Errorf("a logical name has no %s; to keep a part, name it in braces on both sides, as in 'tenant_*.{table}=tenant.{table}'", piece)
		case isKept(piece) && !slices.Contains(kept, piece):
			return rule, fmt.Errorf("%s must also stand before the =", piece)
		}
	}
	return rule, nil
}

func parseTemplates(text string, foldCase bool) (parts [2]template, err error) {
	if _, err := ParsePattern(text, foldCase); err != nil {
		return parts, err
	}
	for i, part := range strings.SplitN(strings.ToValidUTF8(text, "?"), ".", 2) {
		t := template{pieces: templatePiece.FindAllString(part, -1)}
		var expression strings.Builder
		for at, piece := range t.pieces {
			switch {
			case piece == "{" || piece == "}":
				return parts, errors.New("braces go around a name of letters, as in {table}")
			case piece == "*":
				expression.WriteString(".*?")
			case piece == "?":
				expression.WriteString(".")
			case piece == "#":
				expression.WriteString("[0-9]+")
			case !isKept(piece):
				expression.WriteString(regexp.QuoteMeta(piece))
			case at+1 < len(t.pieces) && t.pieces[at+1] == "#": // leave the number all its digits
				expression.WriteString("(.+?)")
			default:
				expression.WriteString("(.+)")
			}
			if isKept(piece) {
				t.kept = append(t.kept, piece)
			}
		}
		t.expression = anchored(expression.String(), foldCase)
		parts[i] = t
	}
	return parts, nil
}

// match adds the parts that it keeps of text to kept.
func (t template) match(text string, kept keptParts) bool {
	groups := t.expression.FindStringSubmatch(text)
	for i := 1; i < len(groups); i++ {
		kept[t.kept[i-1]] = groups[i]
	}
	return groups != nil
}

// fill returns the empty string if a kept part is unknown.
func (t template) fill(kept keptParts) string {
	var text strings.Builder
	for _, piece := range t.pieces {
		if isKept(piece) {
			if piece = kept[piece]; piece == "" {
				return ""
			}
		}
		text.WriteString(piece)
	}
	return text.String()
}

// names returns all that the template matches, given some of its kept parts.
func (t template) names(kept keptParts) (set nameSet) {
	for _, piece := range t.pieces {
		switch {
		case piece == "#":
			set = append(set, oneDigit, anyDigits)
		case !isKept(piece):
			set = append(set, globNames(piece)...)
		case kept[piece] != "":
			set = append(set, nameSet(kept[piece])...)
		default:
			set = append(set, oneCharacter, anyCharacters)
		}
	}
	return set
}

func (r shardRule) apply(physical Name) (logical Name, ok bool) {
	kept := keptParts{}
	switch {
	case !r.from[0].match(physical.Database, kept) || !r.from[1].match(physical.Table, kept):
		return Name{}, false
	case r.exempt:
		return physical, true
	default:
		return Name{r.to[0].fill(kept), r.to[1].fill(kept)}, true
	}
}

// applyToDatabase returns the empty string where the answer depends on the table.
func (r shardRule) applyToDatabase(physical string) (logical string, ok bool) {
	kept := keptParts{}
	if ok = r.from[0].match(physical, kept); r.exempt {
		return physical, ok
	}
	return r.to[0].fill(kept), ok
}

func (r shardRule) takesEveryTable() bool {
	pieces := r.from[1].pieces
	return len(pieces) == 1 && (pieces[0] == "*" || isKept(pieces[0]))
}

// origins returns sets that hold every physical name to which the rule gives a
// logical one. Without a table, that is any in the logical database.
func (r shardRule) origins(logical Name) (databases, tables nameSet, ok bool) {
	if r.exempt {
		return nil, nil, false
	}
	known := keptParts{}
	for i, text := range []string{logical.Database, logical.Table} {
		kept := known
		if len(r.to[i].kept) > 1 { // the text may split in several ways
			kept = keptParts{}
		}
		if text != "" && !r.to[i].match(text, kept) {
			return nil, nil, false
		}
	}
	return r.from[0].names(known), r.from[1].names(known), true
}
