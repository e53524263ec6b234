package mysql

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// expect compares findings with one phrase each, taken from "fail: problem. Fix: fix".
func expect(t *testing.T, found run.Findings, phrases ...string) {
	t.Helper()
	if len(found) != len(phrases) {
		t.Errorf("got %q, want %q", found, phrases)
		return
	}
	for i, finding := range found {
		text := map[bool]string{true: "warn: ", false: "fail: "}[finding.Warning] + finding.Error()
		for part := range strings.SplitSeq(phrases[i], "...") {
			if !strings.Contains(text, part) {
				t.Errorf("%q lacks %q", text, part)
			}
		}
	}
}

func TestSettingsAndTheirRemedies(t *testing.T) {
	type variables = map[string]string
	for name, c := range map[string]struct {
		variables variables
		want      []string
	}{
		"stock":         {nil, nil},
		"first 8.0":     {variables{"version": "8.0.11"}, nil},
		"5.7":           {variables{"version": "5.7.44-log"}, []string{"fail: the server's version is 5.7.44"}},
		"MariaDB 10.4":  {variables{"version": "10.4.34-MariaDB"}, []string{"fail: the server's version"}},
		"partial JSON":  {variables{"binlog_row_value_options": "PARTIAL_JSON"}, nil},
		"minimal image": {variables{"binlog_row_value_options": "PARTIAL_JSON", "binlog_row_image": "MINIMAL"}, []string{"warn: binlog_row_image", "warn: ...JSON"}},
		"RDS": {
			variables{"basedir": "/rdsdbbin/mysql-8.0.35.R2/", "log_bin": "OFF", "binlog_format": "MIXED"},
			[]string{"fail: log_bin...automated backups", "fail: ...set binlog_format to 'ROW' in the DB parameter group"},
		},
		"RDS for MariaDB": {
			variables{"version": "10.11.6-MariaDB-log", "basedir": "/rdsdbbin/mariadb-10.11.6.R2/", "binlog_format": "MIXED"},
			[]string{"fail: ...in the DB parameter group"},
		},
		"Aurora":        {variables{"aurora_version": "3.05.2", "log_bin": "OFF"}, []string{"fail: log_bin...cluster parameter group and reboot the writer"}},
		"Aurora reader": {variables{"aurora_version": "3.05.2", "log_bin": "OFF", "innodb_read_only": "ON"}, []string{"fail: ...writer endpoint"}},
	} {
		t.Run(name, func(t *testing.T) {
			all := variables{"version": "8.4.2", "log_bin": "ON", "binlog_format": "ROW", "binlog_row_image": "FULL", "sync_binlog": "1"}
			maps.Copy(all, c.variables)
			s := &Server{Conn: &Conn{mariaDB: strings.Contains(all["version"], "MariaDB")}, variables: all}
			var found run.Findings
			if s.checkKind(&found) {
				s.checkSettings(&found)
			}
			expect(t, found, c.want...)
		})
	}
}

func TestIndexes(t *testing.T) {
	for name, c := range map[string]struct {
		numbers []int // negative for a file of no length
		want    []string
	}{
		"empty":         {nil, nil},
		"gains a digit": {[]int{999999, 1000000}, nil},
		"moved":         {[]int{1, -2, 3, -4, 5}, []string{"warn: ...b.000002, b.000004...PURGE BINARY LOGS TO 'b.000005';"}},
		"last moved":    {[]int{1, -2}, []string{"warn: ...b.000002"}},
		"twice running": {[]int{1, 1}, []string{"fail: ...duplicate entries (b.000001)...first 1 lines"}},
		"out of order":  {[]int{7, 8, 1, 2}, []string{"fail: ...b.000001 after b.000008...first 2 lines"}},
		"reused twice":  {[]int{1, 2, 1, 2, 1}, []string{"fail: ...first 4 lines"}},
		"reused in the middle": {
			[]int{5, 6, -7, -8, -9, 10, 11, -12, -13, 11},
			[]string{"fail: ...duplicate entries (b.000011)...first 9 lines", "warn: ...b.000009 and 2 more...repair the index first"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var files []File
			for _, number := range c.numbers {
				files = append(files, File{fmt.Sprintf("b.%06d", max(number, -number)), uint64(max(number, 0))})
			}
			expect(t, CheckIndex(files), c.want...)
		})
	}
}

func TestAdviceOnTables(t *testing.T) {
	types := map[change.Name]string{}
	for _, name := range []string{"db_0.t_0", "db_1.t_1", "shop.orders", "shop._orders_gho", "other._t_old"} {
		database, table, _ := strings.Cut(name, ".")
		types[change.Name{Database: database, Table: table}] = "BASE TABLE"
	}
	for name, c := range map[string]struct{ include, exclude, shards, want []string }{
		"a helper":          {include: []string{"shop.*"}, want: []string{"warn: ...left out: shop._orders_gho. Fix"}},
		"a helper named":    {include: []string{"shop.*", "shop._orders_gho"}},
		"a helper excluded": {include: []string{"shop.*"}, exclude: []string{"shop._*"}},
		"shards":            {include: []string{"db_*.*"}, want: []string{"warn: ...db.t...--shards auto"}},
		"shards merged":     {include: []string{"db.t"}, shards: []string{"auto"}},
		"no such table":     {include: []string{"db.t"}, want: []string{`warn: the pattern "db.t" matches no table`}},
	} {
		t.Run(name, func(t *testing.T) {
			filter, err := change.ParseFilter(c.include, c.exclude, false)
			if err != nil {
				t.Fatal(err)
			}
			if filter.Shards, err = change.ParseShards(c.shards, false); err != nil {
				t.Fatal(err)
			}
			var found run.Findings
			checkTables(&found, filter, types)
			expect(t, found, c.want...)
		})
	}
}

func TestOnlyASettledPrimaryOfAGroupIsBeyondDoubt(t *testing.T) {
	member := func(id, state, role, backlog string) Row {
		return Row{"id": id, "state": state, "role": role, "backlog": backlog}
	}
	self, peer, lost := member("me", "ONLINE", "PRIMARY", "0"), member("b", "ONLINE", "SECONDARY", "9"), member("c", "UNREACHABLE", "SECONDARY", "")
	if doubt := judgeGroup("me", true, []Row{self, peer, lost}); doubt != nil {
		t.Errorf("a primary with a majority: %v", doubt)
	}
	if judgeGroup("me", false, []Row{self, peer}) == nil {
		t.Error("one of several primaries is trusted")
	}
	for _, members := range [][]Row{
		nil, {self, lost}, {member("me", "ONLINE", "PRIMARY", "1")}, {member("me", "ONLINE", "PRIMARY", "")},
		{member("me", "ONLINE", "SECONDARY", "0")}, {member("me", "OFFLINE", "", "0")},
	} {
		if judgeGroup("me", true, members) == nil {
			t.Errorf("%v is trusted", members)
		}
	}
}

func TestWhichPatternsGrantsCover(t *testing.T) {
	for _, c := range []struct {
		lines, pattern string
		covered        bool
	}{
		{"GRANT SELECT, RELOAD ON *.* TO `u`@`%`", "*.*", true},
		{"GRANT SELECT ON *.* TO `u`@`%`\nREVOKE SELECT ON `shop`.* FROM `u`@`%`", "shop.*", false},
		{"GRANT ALL PRIVILEGES ON `shop`.* TO `u`@`%`", "shop.*", true},
		{`GRANT SELECT ON "sh""op".* TO "u"@"%"`, "sh?op.*", false},
		{"GRANT SELECT ON shop.* TO u@localhost", "shop.t", true},
		{"GRANT SELECT ON `shop`.* TO `u`@`%`", "shop*.*", false},
		{"GRANT SELECT ON `shop_`.* TO `u`@`%`", "shop*.*", false},
		{"GRANT SELECT ON `shop\\_%`.* TO `u`@`%`", "shop_*.*", true},
		{"GRANT SELECT ON `shop`.`t` TO `u`@`%`", "shop.t", true},
		{"GRANT SELECT ON `shop`.`t` TO `u`@`%`", "shop.t*", false},
		{"GRANT SELECT (`a`), INSERT ON `shop`.`t` TO `u`@`%`", "shop.t", false},
	} {
		var g grants
		for line := range strings.SplitSeq(c.lines, "\n") {
			g.add(line)
		}
		pattern, err := change.ParsePattern(c.pattern, false)
		if err != nil || g.covers(pattern) != c.covered {
			t.Errorf("%s covers %s: want %v; error %v", c.lines, c.pattern, c.covered, err)
		}
	}
}

func FuzzGrantLine(f *testing.F) {
	f.Add("GRANT SELECT ON `a``b\\_%`.* TO `u`@`%`")
	f.Fuzz(func(t *testing.T, line string) {
		var g grants
		g.add(line)
		if g.selector()(change.Name{Database: "d", Table: "t"}) && !strings.Contains(line, "SELECT") && !strings.Contains(line, "ALL") {
			t.Errorf("%q grants SELECT", line)
		}
	})
}
