package flashback

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/insight/query"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
)

func showTime(micros int64) string { return query.ShowInstant(change.Micros(micros), time.UTC) }

// checkNotices refuses a period in which rows changed and history does not have how.
func (p *Plan) checkNotices(ctx context.Context, from, to change.Micros) error {
	r := p.request
	r.From, r.To = from, to
	var op, statement string
	var name change.Name
	var at int64
	snapshot := "(op = 'TRUNCATE' AND bytes = 0 AND endsWith(statement, " + clickhouse.Quote(ingest.SnapshotFollows) + "))"
	return p.history.each(ctx, "SELECT toString(op), database, table, toUnixTimestamp64Micro(time), left(statement, 200)"+p.history.from+
		"op IN ('TRUNCATE', 'STATEMENT', 'GAP') AND NOT "+snapshot+" AND (table = '' OR "+r.named()+") AND "+r.during()+" ORDER BY time", func() error {
		if !slices.ContainsFunc(r.Tables, func(pattern change.Pattern) bool { return pattern.Touches(name) }) {
			return nil
		}
		return fmt.Errorf("history has a %s notice at %s (%q), so it lacks some of what happened to the rows; choose a period, or tables, without it", op, showTime(at), statement)
	}, &op, &name.Database, &name.Table, &at, &statement)
}

// inspect checks a server's tables as they are now, and compiles how to write to them.
func (p *Plan) inspect(ctx context.Context, script *Script, cfg mysql.Config) error {
	conn, err := mysql.Connect(ctx, cfg)
	if err != nil {
		return err
	}
	defer conn.Close()
	server, err := mysql.Describe(conn)
	if err != nil {
		return err
	}
	keys, err := server.Cascades()
	if err != nil {
		return err
	}
	for _, s := range script.Shards {
		now, err := server.Writing(s.Name)
		if err != nil {
			return err
		}
		if now == nil {
			return fmt.Errorf("the server has no table %s now, or the account may not read it", s.Name)
		}
		if err := p.inspectShard(ctx, script, s, server, now, keys); err != nil {
			return fmt.Errorf("%s: %w", s.Name, err)
		}
	}
	return nil
}

func (p *Plan) inspectShard(ctx context.Context, script *Script, s *Shard, server *mysql.Server, now *mysql.Writing, keys cascades) error {
	if now.Versioned {
		return errors.New("it is system-versioned, and SQL cannot write its versions; FOR SYSTEM_TIME AS OF has the rows as they were")
	}
	if !now.Transactional {
		p.warn("%s has no transactions, so a conflict leaves it as far as the script got", s.Name)
	}
	for _, trigger := range now.Triggers {
		p.warn("the trigger %s on %s will fire again", trigger, s.Name)
	}
	if err := p.checkChildren(ctx, script.Source, s, keys); err != nil {
		return err
	}
	if err := p.checkDDL(ctx, script.Source, s); err != nil {
		return err
	}
	if err := p.checkPresent(s, server, now); err != nil {
		return err
	}
	for _, v := range s.versions {
		if err := p.checkProtections(ctx, script.Source, v); err != nil {
			return err
		}
		t, err := newTable(v, now)
		if err != nil {
			return err
		}
		t.children, script.tables[v.Version()] = p.children(t, keys), t
		if err := t.checkNames(); err != nil {
			return err
		}
	}
	if p.Redo {
		return nil
	}
	return p.countConflicts(ctx, script.Source, s)
}

// checkProtections allows only updates that are known to have left the protected
// columns alone, which takes a hash. Such a script neither writes nor compares them.
func (p *Plan) checkProtections(ctx context.Context, source string, v *version) error {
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
