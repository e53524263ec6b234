package decoding_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/catalog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

var (
	ddlSeed  = flag.Uint64("ddl-seed", 1, "the first seed of random DDL")
	ddlSeeds = flag.Uint64("ddl-seeds", 2, "how many seeds of random DDL to run")
)

func TestCatalogFollowsRandomDDL(t *testing.T) {
	const steps = 50
	var checked, reverted, unknown int
	for seed := *ddlSeed; seed < *ddlSeed+*ddlSeeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			f := newFollower(t)
			f.run([]string{
				"SET sql_mode = ''", "SET sql_mode = DEFAULT", "SET sql_mode = 'REAL_AS_FLOAT,NO_BACKSLASH_ESCAPES', explicit_defaults_for_timestamp = OFF",
			}[seed%3])
			generator := oracle.NewRandomDDL(seed, f.dialect.MariaDB)
			for range steps {
				_, err := generator.Run(t.Context(), f.session)
				check(t, err)
				f.catchUp()
			}
			for _, reason := range f.unknown {
				t.Log(reason)
			}
			checked, reverted, unknown = checked+f.checked, reverted+f.reverted, unknown+len(f.unknown)
		})
	}
	t.Logf("%d definitions were followed, %d reverted and %d unknown", checked, reverted, unknown)
	if unknown*20 > checked || reverted < checked {
		t.Error("too few were known")
	}
}

func TestCatalogFollowsTheCases(t *testing.T) {
	kinds := []string{"schema", "keys", "values", "unlogged"}
	if server.Flavour == testbed.MySQL84 {
		kinds = append(kinds, "transactions") // one that fails half-way could leave locks behind
	}
	for _, kind := range kinds {
		cases, err := oracle.LoadCases(kind)
		check(t, err)
		for _, c := range cases {
			t.Run(kind+"/"+c.Name, func(t *testing.T) {
				f := newFollower(t)
				if _, err := f.session.ExecContext(t.Context(), c.SQL); err != nil && server.Flavour != testbed.MySQL84 {
					t.Skipf("this server cannot run the case: %v", err)
				} else {
					check(t, err)
				}
				f.checkWritten(len(c.Want))
			})
		}
	}
}

// checkWritten compares the tables that a script wrote to, without writing to them itself.
func (f *follower) checkWritten(least int) {
	f.t.Helper()
	now := f.readLog()
	f.ask(&now)
	if known := f.compare("following the log", f.followed, now); known != len(now.maps) {
		f.t.Errorf("%d of %d tables are known", known, len(now.maps))
	}
	if known := f.compare("reading from the server", now.read, now); known != len(now.maps) {
		f.t.Errorf("%d of %d tables were read", known, len(now.maps))
	}
	if got, want := maps.Collect(f.followed.Tables()), maps.Collect(now.read.Tables()); len(got) < least || !reflect.DeepEqual(got, want) {
		f.t.Errorf("the log gives %v, and the server %v", got, want)
	}
}

func TestCatalogOfSakila(t *testing.T) {
	root, err := testbed.RepositoryRoot()
	check(t, err)
	path := filepath.Join(root, "..", "shared", "data", "sakila", "sakila-mv-schema.sql")
	original, err := os.ReadFile(path)
	if err != nil {
		t.Skipf("the Sakila sample database is not at %s", path)
	}
	script := strings.ReplaceAll(string(original), "sakila", database)
	f := newFollower(t)
	check(t, server.RunScript(t.Context(), strings.NewReader(script)))
	f.checkWritten(16)
	f.checkDump("the script", []byte(script))
	f.checkDump("a dump", dumpSubject(t, "--no-data", "--routines"))
}

func dumpSubject(t *testing.T, args ...string) []byte {
	t.Helper()
	client := server.ClientCommand()
	program := filepath.Join(filepath.Dir(client[0]), "mysqldump")
	if _, err := os.Stat(program); err != nil {
		t.Skipf("there is no %s", program)
	}
	dump, err := exec.CommandContext(t.Context(), program, slices.Concat(client[1:], args, []string{"--databases", database})...).Output()
	check(t, err)
	return dump
}

// checkDump requires that a file gives the same as the log did.
func (f *follower) checkDump(what string, file []byte) {
	f.t.Helper()
	parsed, err := catalog.ParseDump(bytes.NewReader(file), f.dialect, "")
	check(f.t, err)
	for name, want := range f.followed.Tables() {
		got, err := parsed.Table(name)
		if check(f.t, err); len(got.Columns) != len(want.Columns) {
			f.t.Fatalf("%s gives %s as\n%s\nand the log as\n%s", what, name, spellTable(*got), spellTable(*want))
		}
		got = &catalog.Table{Columns: slices.Clone(got.Columns), Key: got.Key, Hidden: got.Hidden}
		for i, c := range got.Columns {
			if c.Charset == "" && what == "the script" { // it leaves the database's default to the server
				got.Columns[i].Charset = want.Columns[i].Charset
			}
		}
		if !reflect.DeepEqual(got, want) || !slices.Equal(keysOf(name, parsed.ForeignKeys()), keysOf(name, f.followed.ForeignKeys())) {
			f.t.Errorf("%s gives %s as\n%s\nand the log as\n%s", what, name, spellTable(*got), spellTable(*want))
		}
	}
}

func TestCatalogOfADumpWithRows(t *testing.T) {
	f := newFollower(t)
	f.run("CREATE TABLE `a;b` (id SERIAL, b BLOB, e ENUM('é', 'it''s;') CHARSET latin1); CREATE VIEW v AS SELECT id FROM `a;b`;" +
		"CREATE TRIGGER g BEFORE INSERT ON `a;b` FOR EACH ROW BEGIN SET @a = ';'; SET @b = 1; END")
	_, err := f.session.ExecContext(t.Context(), "INSERT INTO `a;b` (b) VALUES (x'27005c3bff0a'), ('\\'); DROP TABLE `a;b`; --')")
	check(t, err)
	f.checkDump("a dump", dumpSubject(t))
	f.checkDump("a compact dump", dumpSubject(t, "--compact", "--compatible=ansi"))
}

func TestCatalogComparisonFindsPlantedDamage(t *testing.T) {
	f := newFollower(t)
	f.run("CREATE TABLE t (id INT PRIMARY KEY, e ENUM('a') NOT NULL, p INT, FOREIGN KEY (p) REFERENCES t (id) ON DELETE CASCADE)")
	name, now := change.Name{Database: database, Table: "t"}, f.moments[len(f.moments)-1]
	for _, unlogged := range []string{
		"RENAME COLUMN e TO E", "MODIFY e ENUM('b') NOT NULL", "MODIFY e ENUM('a')", "MODIFY p INT FIRST", "MODIFY p INT UNSIGNED",
		"CONVERT TO CHARSET latin2", "DROP PRIMARY KEY", "ALTER p SET INVISIBLE", "DROP FOREIGN KEY t_ibfk_1",
	} {
		damaged := f.copyOf(f.followed)
		damaged.Apply(catalog.DDL{SQL: []byte("ALTER TABLE t " + unlogged), Database: database})
		table, err := damaged.Table(name)
		if check(t, err); now.difference(name, table, damaged.ForeignKeys(), f.dialect.MariaDB) == "" {
			t.Errorf("%s goes unnoticed", unlogged)
		}
	}
}

func TestCatalogReadsOnlyWhatItCanVouchFor(t *testing.T) {
	f := newFollower(t)
	f.run(`CREATE TABLE top (id INT PRIMARY KEY); CREATE TABLE unwanted (a INT);
		CREATE TABLE middle (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES top (id) ON DELETE CASCADE);
		CREATE TABLE wanted (id INT, FOREIGN KEY (id) REFERENCES middle (id) ON DELETE CASCADE);
		DROP USER IF EXISTS narrow; CREATE USER narrow IDENTIFIED BY 'pw'; GRANT SELECT ON subject.wanted TO narrow; GRANT SELECT (id) ON subject.middle TO narrow`)
	states := func(source *mysql.Server) (all []string) {
		c, err := catalog.Read(source, f.dialect, func(name change.Name) bool { return name.Table == "wanted" })
		check(t, err)
		for _, name := range []change.Name{
			{Database: database, Table: "wanted"}, {Database: database, Table: "top"}, {Database: database, Table: "unwanted"},
			{Database: database, Table: "missing"}, {Database: "missing", Table: "wanted"},
		} {
			_, err := c.Table(name)
			all = append(all, map[bool]string{true: "known", false: "unknown"}[err == nil])
			if errors.Is(err, catalog.ErrAbsent) {
				all[len(all)-1] = "absent"
			}
		}
		return all
	}
	if got := fmt.Sprint(states(f.source)); got != "[known known unknown absent absent]" {
		t.Errorf("with SELECT on everything: %s", got)
	}
	if got := fmt.Sprint(states(connectAs(t, "narrow", "pw"))); got != "[known unknown unknown unknown unknown]" {
		t.Errorf("with SELECT on one table: %s", got)
	}
}

func TestCatalogReadsAKeyThatIsNotShown(t *testing.T) {
	if server.Flavour == testbed.MariaDB {
		t.Skip("MariaDB generates no keys")
	}
	f := newFollower(t)
	_, err := f.source.Query("SET show_gipk_in_create_table_and_information_schema = OFF, sql_mode = 'ANSI'")
	check(t, err)
	f.run("SET sql_generate_invisible_primary_key = ON; CREATE TABLE t (a DOUBLE)")
	left, err := f.source.Query("SELECT CONCAT(@@show_gipk_in_create_table_and_information_schema, @@sql_mode) AS settings")
	if check(t, err); !strings.HasPrefix(left[0]["settings"], "0REAL_AS_FLOAT") {
		t.Errorf("the session is left with %v", left)
	}
}

func TestImplicitEmptyingOfAMemoryTable(t *testing.T) {
	if !testbed.InMatrix() {
		t.Skip("this restarts the server, so it runs with make matrix")
	}
	f := newFollower(t)
	f.run("CREATE TABLE m (a INT) ENGINE = MEMORY; INSERT INTO m VALUES (1)")
	check(t, server.Restart(t.Context()))
	var err error
	f.at, err = server.LogEnd(t.Context())
	check(t, err)
	_, err = server.DB.ExecContext(t.Context(), "SELECT * FROM subject.m")
	check(t, err)
	logged := f.readLog().ddl
	if len(logged) != 1 {
		t.Fatalf("%d statements were logged", len(logged))
	}
	if s := statement.Classify(logged[0].SQL, logged[0].Database, 0); s.Kind != statement.Truncate || fmt.Sprint(s.Names) != "[subject.m]" {
		t.Errorf("%s is %+v", logged[0].SQL, s)
	}
}
