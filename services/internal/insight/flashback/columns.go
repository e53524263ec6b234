package flashback

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows"
	"github.com/tidemark-cdc/tidemark/services/internal/source/catalog"
)

// checkDDL refuses a table that no longer has the columns which the changes speak of.
func (p *Plan) checkDDL(ctx context.Context, source string, s *Shard) error {
	var at position
	var micros int64
	var text, statement string
	return p.history.each(ctx, "SELECT epoch, gsn, toUnixTimestamp64Micro(time), exact, left(statement, 200)"+p.history.from+
		s.since(source)+" AND (op = 'DDL' OR op = 'STATEMENT' AND exact != '') ORDER BY epoch, gsn", func() error {
		effect, _ := change.ParseEffect([]byte(text)) // one that cannot be read is not known
		for _, v := range s.versions {
			if v.first.epoch > at.epoch || v.first.epoch == at.epoch && v.first.gsn > at.gsn {
				continue
			}
			if problem := incompatibility(v.Table, effect); problem != "" {
				return fmt.Errorf("%s at %s (%q); choose changes that came after that", problem, showTime(micros), statement)
			}
			v.follow(effect)
		}
		return nil
	}, &at.epoch, &at.gsn, &micros, &text, &statement)
}

func incompatibility(t *change.Table, effect *change.Effect) string {
	if effect == nil || effect.Columns == nil || effect.From == nil || effect.From.Shard != t.Shard {
		return "the table was replaced, or changed in a way that is not known,"
	}
	protections := effect.Table.Protections()
	for _, was := range t.Columns {
		i := slices.IndexFunc(effect.Columns, func(c change.ColumnEffect) bool { return c.Was == was.Name })
		if protections[was.Name] != was.Protection {
			return fmt.Sprintf("the column rule for %s was added, changed or lifted", was.Name)
		}
		if i < 0 || effect.Table.Columns[i].Name != was.Name {
			return fmt.Sprintf("the column %s was dropped or renamed", was.Name)
		}
		if now := effect.Table.Columns[i]; effect.Columns[i].Unstated && !effect.Columns[i].OnlyOddDates || !holds(now, was) {
			return fmt.Sprintf("the column %s was converted from %s to %s", was.Name, describe(was), describe(now))
		}
	}
	return ""
}

// addedColumn is a column that the chosen changes lack, with what their rows got in it.
type addedColumn struct {
	change.Column
	fill *string
}

// follow keeps track of the added columns through DDL.
func (v *version) follow(effect *change.Effect) {
	var added []addedColumn
	for i, c := range effect.Columns {
		now := effect.Table.Columns[i]
		earlier := slices.IndexFunc(v.added, func(a addedColumn) bool { return a.Name == c.Was })
		switch {
		case c.Unstated || now.Protection != "":
		case c.Was == "":
			added = append(added, addedColumn{now, c.Fill})
		case earlier >= 0:
			added = append(added, addedColumn{now, v.added[earlier].fill})
		}
	}
	v.added = added
}

// checkPresent compares with the server's own definition, as history lacks DDL
// that was not logged, fell in a gap or is still on its way.
func (p *Plan) checkPresent(s *Shard, server *mysql.Server, now *mysql.Writing) error {
	defined, err := catalog.ReadTable(server, s.Name)
	if err != nil {
		return err
	}
	present := map[string]change.Column{}
	for _, c := range (*rows.Known)(defined).Published(server.MariaDB()) {
		present[c.Name] = c
	}
	for _, v := range s.versions {
		v.added = slices.DeleteFunc(v.added, func(a addedColumn) bool { return !holds(present[a.Name], a.Column) })
		uncompared := maps.Clone(now.Columns)
		for _, was := range v.Columns {
			delete(uncompared, was.Name)
			if c, found := present[was.Name]; found && was.Protection == "" && !holds(c, was) {
				return fmt.Errorf("the column %s was %s and is now %s, by DDL that history does not have; choose changes that came after that", c.Name, describe(was), describe(c))
			}
		}
		for _, a := range v.added {
			delete(uncompared, a.Name)
		}
		for _, name := range slices.Sorted(maps.Keys(uncompared)) {
			if deletes := !p.Redo && s.Inserts > 0 || p.Redo && s.Deletes > 0; deletes && !uncompared[name].Generated {
				p.warn("history does not tell what the column %s of %s was added with, so rows are deleted whatever it holds", name, s.Name)
			}
		}
	}
	return nil
}

func describe(c change.Column) string {
	text := strings.TrimSpace(c.SQLType() + " " + c.Charset)
	if !c.Nullable {
		text += " not null"
	}
	return text
}

// widenings has the types that hold all the values of those before them, in the same bytes or digits.
var widenings = [][]change.Type{
	{change.TinyInt, change.SmallInt, change.MediumInt, change.Int, change.BigInt},
	{change.TinyText, change.Text, change.MediumText, change.LongText},
	{change.TinyBlob, change.Blob, change.MediumBlob, change.LongBlob},
}

// holds reports whether a column takes and compares the literals of another as that did.
func holds(now, was change.Column) bool {
	wider := func(types []change.Type) bool {
		return slices.Contains(types, was.Type) && slices.Index(types, now.Type) > slices.Index(types, was.Type)
	}
	return (now.Type == was.Type || slices.ContainsFunc(widenings, wider)) && (now.Length == was.Length || now.Length > was.Length && now.Type != change.Binary) &&
		now.Scale == was.Scale && now.Unsigned == was.Unsigned && now.Charset == was.Charset && (now.Nullable || !was.Nullable) &&
		len(now.Labels) >= len(was.Labels) && slices.Equal(now.Labels[:len(was.Labels)], was.Labels)
}
