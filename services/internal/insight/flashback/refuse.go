package flashback

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/insight/query"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

func showTime(micros int64) string { return query.ShowInstant(change.Micros(micros), time.UTC) }

// checkNotices refuses a period in which rows changed and history does not have how.
func (p *Plan) checkNotices(ctx context.Context, from, to change.Micros) error {
	r := p.request
	r.From, r.To = from, to
	var op, statement string
	var name change.Name
	var at int64
	return p.history.each(ctx, "SELECT toString(op), database, table, toUnixTimestamp64Micro(time), left(statement, 200)"+p.history.from+
		"op IN ('TRUNCATE', 'STATEMENT', 'GAP') AND (table = '' OR "+r.named()+") AND "+r.during()+" ORDER BY time", func() error {
		if !slices.ContainsFunc(r.Tables, func(pattern change.Pattern) bool { return pattern.Touches(name) }) {
			return nil
		}
		return fmt.Errorf("history has a %s notice at %s (%q), so it lacks some of what happened to the rows; choose a period, or tables, without it", op, showTime(at), statement)
	}, &op, &name.Database, &name.Table, &at, &statement)
}

// inspect checks a server's tables as they are now, and compiles how to write to them.
func (p *Plan) inspect(ctx context.Context, script *Script, server mysql.Config) error {
	conn, err := mysql.Connect(ctx, server)
	if err != nil {
		return err
	}
	defer conn.Close()
	keys, err := conn.CascadingKeys()
	if err != nil {
		return err
	}
	for _, s := range script.Shards {
		now, err := conn.Writing(s.Name)
		if err != nil {
			return err
		}
		if now == nil {
			return fmt.Errorf("the server has no table %s now, or the account may not read it", s.Name)
		}
		if err := p.inspectShard(ctx, script, s, now, keys); err != nil {
			return fmt.Errorf("%s: %w", s.Name, err)
		}
	}
	return nil
}

func (p *Plan) inspectShard(ctx context.Context, script *Script, s *Shard, now *mysql.Writing, keys []mysql.ForeignKey) (err error) {
	if !now.Transactional {
		p.warn("%s has no transactions, so a conflict leaves it as far as the script got", s.Name)
	}
	for _, trigger := range now.Triggers {
		p.warn("the trigger %s on %s will fire again", trigger, s.Name)
	}
	var children []mysql.ForeignKey
	for _, key := range keys {
		if key.Parent == s.Name && !p.Redo {
			children = append(children, key)
		}
	}
	if err := p.checkChildren(s, children); err != nil {
		return err
	}
	if err := p.checkDDL(ctx, script.Source, s); err != nil {
		return err
	}
	for _, v := range s.versions {
		if err := p.checkProtections(ctx, script.Source, v); err != nil {
			return err
		}
		if script.tables[v.Version()], err = newTable(v.Table, now, children); err != nil {
			return err
		}
	}
	if p.Redo {
		return nil
	}
	return p.countConflicts(ctx, script.Source, s)
}

func (p *Plan) checkChildren(s *Shard, children []mysql.ForeignKey) error {
	for _, key := range children {
		switch {
		case s.Deletes == 0 || !key.DeletesChild && !key.ClearsChild:
		case p.request.WithoutChildren:
			p.warn("what deleting from %s did to %s through a foreign key is not undone", s.Name, key.Child)
		default:
			return fmt.Errorf("deleting its rows also changed %s through a foreign key, which MySQL may not have logged; "+
				"--without-children restores the parents alone, and `tidemark asof` shows the children as they were", key.Child)
		}
	}
	return nil
}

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
		}
		return nil
	}, &at.epoch, &at.gsn, &micros, &text, &statement)
}

func incompatibility(t *change.Table, effect *change.Effect) string {
	if effect == nil || effect.Columns == nil || effect.From == nil || effect.From.Shard != t.Shard {
		return "the table was replaced, or changed in a way that is not known,"
	}
	for _, was := range t.Columns {
		i := slices.IndexFunc(effect.Columns, func(c change.ColumnEffect) bool { return c.Was == was.Name })
		if i < 0 || effect.Table.Columns[i].Name != was.Name {
			return fmt.Sprintf("the column %s was dropped or renamed", was.Name)
		}
		if now := effect.Table.Columns[i]; effect.Columns[i].Unstated && !effect.Columns[i].OnlyOddDates || !holds(now, was) {
			return fmt.Sprintf("the column %s was converted from %s to %s", was.Name, was.SQLType(), now.SQLType())
		}
	}
	return ""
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

// checkProtections allows only updates that are known to have left the protected
// columns alone, which takes a hash. Such a script neither writes nor compares them.
func (p *Plan) checkProtections(ctx context.Context, source string, v version) error {
	protections := v.Protections()
	refusal := func(name string) error {
		return fmt.Errorf("the column %s is %s by a column rule, so history does not have its values, and they cannot be written back", name, protections[name])
	}
	for _, name := range slices.Sorted(maps.Keys(protections)) {
		inKey := len(v.Key) == 0 || slices.ContainsFunc(v.Key, func(i int) bool { return v.Columns[i].Name == name })
		if protections[name] != change.Hashed || inKey || v.rewrites {
			return refusal(name)
		}
		changed := fmt.Sprintf(" AND source = %s AND table_version = %d AND JSONExtractRaw(before, %s) != JSONExtractRaw(after, %[3]s) LIMIT 1",
			clickhouse.Quote(source), uint64(v.Version()), clickhouse.Quote(name))
		err := p.history.each(ctx, "SELECT gsn"+p.history.from+p.chosen+changed, func() error { return refusal(name) }, new(uint64))
		if err != nil {
			return err
		}
	}
	return nil
}
