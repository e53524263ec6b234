package pipeline_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/verify"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

const hashKey = "0123456789abcdef-the-first-key"

func keyed(key string) []string { return []string{"TIDEMARK_HASH_KEY=" + key} }

func hashOf(key, text string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

// flags splits text at spaces, with the pipe's name for @.
func (p *pipe) flags(text string) []string {
	return strings.Fields(strings.ReplaceAll(text, "@", p.name))
}

// plant runs a script in which ~ stands for the canary, and ^ for its digits.
func (p *pipe) plant(script string) {
	p.t.Helper()
	p.exec(strings.NewReplacer("~", canary, "^", numberCanary, "@@", p.name).Replace(script))
}

// expectProtected waits until the mirrors of some tables are what MySQL has, protected
// as in "hashed users.email", "masked …" and "dropped …".
func (p *pipe) expectProtected(key string, protections ...string) {
	p.t.Helper()
	want, err := oracle.Select(p.t.Context(), p.mysql.DB, p.name)
	must(p.t, err)
	for _, line := range protections {
		words := strings.Fields(line)
		for _, name := range words[1:] {
			table, column, _ := strings.Cut(name, ".")
			for _, row := range want[table] {
				switch value, has := row[column]; {
				case !has:
					p.t.Fatalf("MySQL has no %s", name)
				case words[0] == "dropped":
					delete(row, column)
				case value != nil && words[0] == "masked":
					row[column] = new("****")
				case value != nil:
					row[column] = new(hashOf(key, *value))
				}
			}
		}
	}
	store := p.mirrorStore()
	whole := func(t mirror.Table) error {
		// A snapshot may have looked for a table that was renamed meanwhile.
		if _, exists := want[t.Name.Table]; !exists {
			return nil
		}
		return isWhole(t)
	}
	eventually(p.t, func() error {
		tables := slices.DeleteFunc(p.awaitMirrors(store, whole), func(t mirror.Table) bool { return isWhole(t) != nil })
		if diff := oracle.Diff(want, p.mirroredRows(store, tables, p.name)); diff != "" {
			return fmt.Errorf("the mirrors differ:\n%.3000s", diff)
		}
		return nil
	})
}

func (p *pipe) expectNoCanary(texts ...string) {
	p.t.Helper()
	seen := sightings{}
	p.searchTopics(seen)
	p.searchClickHouse(seen)
	for _, text := range texts {
		seen.search("output", []byte(text))
		if strings.Contains(text, hashKey) {
			p.t.Error("the hash key is in some output")
		}
	}
	if len(seen) > 0 {
		p.t.Errorf("protected values got out:\n%s", seen)
	}
}

const (
	protectedTables = `
		CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (0), (1), (2);
		CREATE TABLE users (email VARCHAR(60) PRIMARY KEY, p INT, name VARCHAR(20), card BIGINT, illness ENUM('~label', 'none'), doc JSON, password LONGTEXT,
			shout VARCHAR(60) AS (UPPER(email)) VIRTUAL, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE);
		CREATE TABLE visits (who VARCHAR(60), phone VARCHAR(30), n INT);
		CREATE TABLE notes (id INT PRIMARY KEY, secret VARCHAR(60), other LONGTEXT);
		CREATE TABLE tokens (token TEXT, PRIMARY KEY (token(20))); INSERT INTO tokens VALUES ('~prefix'), ('~prefixtoo');
		CREATE TABLE counts (id INT PRIMARY KEY, n INT); INSERT INTO counts VALUES (1, 0);
		INSERT INTO visits VALUES ('~snapshot0', '~keyless', 1), ('~snapshot0', '~keylesstoo', 1), (NULL, NULL, 2);
		INSERT INTO notes VALUES (1, '~note', 'plain');`
	protectedRules = "--hash-column @.users.email,@.USERS.doc,@.visits.who,@.tokens.token,@.notes.secret --mask-column @.users.card,@.*.phone,@.users.illness --drop-column @.users.pass*"

	// protectedWrites can be run twice.
	protectedWrites = `
		INSERT INTO users (email, p, name, card, illness, doc, password) VALUES ('~insert', 1, 'a', ^1, '~label', '{"a": "~json", "b": "0123456789"}', '~password');
		UPDATE users SET card = ^2, password = '~update' WHERE email = '~insert';
		UPDATE users SET email = '~rekey' WHERE email = '~insert';
		UPDATE counts JOIN users ON email = '~rekey' AND '~join' != '' SET n = n + 1;
		UPDATE users SET email = '~INSERT' WHERE email = '~rekey';
		DELETE FROM users WHERE email = '~insert' /* ~comment */;
		INSERT INTO visits VALUES ('~snapshot1', '~visit', 3); DELETE FROM visits WHERE phone = '~keyless';
		BEGIN; INSERT INTO notes VALUES (9, '~undone', ''); ROLLBACK;`
	// The MariaDB that ignores the versioned comment logs whole documents.
	partialWrites = `
		INSERT INTO users (email, p, doc) VALUES ('~partial', 1, '{"a": "0123456789012345678901234567890", "b": "0123456789012345678901234567890"}');
		SET binlog_row_image = MINIMAL; /*!80000 SET binlog_row_value_options = PARTIAL_JSON */;
		UPDATE users SET doc = JSON_REPLACE(doc, '$.a', '~edit') WHERE email = '~partial';
		UPDATE notes SET secret = '~minimal' WHERE id = 1; INSERT INTO notes (id, secret) VALUES (2, '~partialinsert');`
	protectedDDL = `
		ALTER TABLE visits ALTER phone SET DEFAULT '~default', ADD CHECK (phone != '~check'), COMMENT '~remark';
		ALTER TABLE counts ADD phone VARCHAR(30) NOT NULL DEFAULT '~fill';
		SET sql_mode = 'NO_BACKSLASH_ESCAPES'; ALTER TABLE counts COMMENT 'a\', MODIFY phone VARCHAR(31) NOT NULL DEFAULT '~mode'; SET sql_mode = DEFAULT;
		SET NAMES sjis; ALTER TABLE counts COMMENT '` + "\x95\x5c" + `', ALTER phone SET DEFAULT '~charset'; SET NAMES utf8mb4;
		ALTER TABLE counts ALTER phone SET DEFAULT 0x7a713763616e617279;
		CREATE TABLE parts (id INT, phone BIGINT) PARTITION BY LIST (phone) (PARTITION a VALUES IN (^3)); INSERT INTO parts VALUES (1, ^3);
		ALTER TABLE notes RENAME COLUMN secret TO step; ALTER TABLE notes CHANGE step hidden VARCHAR(60);
		INSERT INTO notes VALUES (3, '~renamed', 'plain');
		ALTER TABLE notes ADD initial VARCHAR(70) DEFAULT (CONCAT(hidden, '!')), ADD computed VARCHAR(70) AS (CONCAT(initial, '?')) STORED;
		INSERT INTO notes (id, hidden) VALUES (4, '~derived');
		CREATE DATABASE away@@; RENAME TABLE notes TO away@@.n; ALTER TABLE away@@.n RENAME COLUMN other TO plain; RENAME TABLE away@@.n TO memos;
		INSERT INTO memos (id, hidden) VALUES (5, '~moved');
		CREATE TABLE backup AS SELECT email, name FROM users WHERE email = '~partial' AND '~select' != '';
		CREATE TABLE alike LIKE visits; INSERT INTO alike VALUES ('~like', NULL, 1);
		CREATE TABLE _alike_gho LIKE alike;
		ALTER TABLE _alike_gho CHANGE who whom VARCHAR(60) DEFAULT '~shadow', DROP phone;
		ALTER TABLE _alike_gho ADD phone VARCHAR(30) DEFAULT '~shadowfill';`
	afterRestart = `
		INSERT INTO _alike_gho (whom, n) SELECT who, n FROM alike; RENAME TABLE alike TO _alike_del, _alike_gho TO alike; DROP TABLE _alike_del;
		INSERT INTO alike VALUES ('~ghost', 2, '~readded');
		CREATE TABLE _visits_new (who VARCHAR(60), phone VARCHAR(30), n INT); ALTER TABLE _visits_new CHANGE phone mobile VARCHAR(30);
		INSERT INTO _visits_new SELECT * FROM visits; RENAME TABLE visits TO _visits_old, _visits_new TO visits; DROP TABLE _visits_old;
		INSERT INTO visits VALUES ('~snapshot2', '~percona', 4);
		INSERT INTO memos (id, hidden) VALUES (6, '~restarted');
		ALTER TABLE backup CHANGE email name VARCHAR(60), CHANGE name email VARCHAR(60); INSERT INTO backup VALUES ('~swapped', 'b');
		INSERT INTO users (email, p, password) VALUES ('~large', 1, CONCAT('~huge', REPEAT('.', 2000000)));
		INSERT INTO memos (id, hidden, plain) VALUES (7, '~overflow', REPEAT('.', 1200000));
		DELETE FROM parent WHERE id = 0;
		SET binlog_format = STATEMENT; UPDATE memos SET hidden = '~statement' WHERE id = 6;`
)

var protectedInTheEnd = []string{
	"hashed users.email users.doc users.shout tokens.token visits.who memos.hidden memos.initial memos.computed backup.email backup.name alike.whom",
	"masked users.card users.illness visits.mobile counts.phone parts.phone alike.phone",
	"dropped users.password",
}

func TestMatrixNoProtectedValueGetsOut(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{Stock: true, GTID: true})).withKafkasOwnLimit()
	p.exec("/*!80000 SET GLOBAL binlog_rows_query_log_events = ON */; SET GLOBAL binlog_format = ROW")
	p.plant(protectedTables + "INSERT INTO users (email, p, card) SELECT CONCAT('~snapshot', i), i % 3, ^0 FROM " + numbersBelow(120))
	// The same log is captured without rules too, to show that the search finds what there is.
	bare := *p
	bare.name = "bare" + p.name
	bare.namespace = topic.Namespace(bare.name)
	slowly := p.flags("--start snapshot --snapshot-rate 40 --snapshot-chunk-rows 4")
	bare.ready(bare.launch("capture", slices.Concat(bare.kafkaArgs(), p.flags("--include @.* --source"), []string{p.mysql.SourceURL()}, slowly)...))
	bare.awaitSnapshots(snapshotIsOver)

	var services []*testbed.Service
	capture := func(more ...string) {
		services = append(services, p.ready(p.launchWith(keyed(hashKey), "capture", p.captureArgs(append(p.flags(protectedRules), more...)...)...)))
	}
	restart := func(more ...string) {
		services[len(services)-1].Kill()
		capture(more...)
	}
	capture(p.flags("--start snapshot --snapshot-rate 10 --snapshot-chunk-rows 1")...)
	p.awaitSnapshotRows(10)
	p.plant(protectedWrites + "UPDATE users SET name = 'meanwhile'")
	restart(slowly...)
	loader, quality := p.loader(p.mirrorArgs()...), p.quality()
	p.awaitSnapshots(snapshotIsOver)
	p.plant(partialWrites)
	p.exec("SET GLOBAL binlog_row_metadata = FULL")
	p.plant(protectedWrites + protectedDDL)
	p.awaitCapture()
	bare.awaitCapture() // so that it has a checkpoint while the shadow table exists
	p.exec("SET GLOBAL binlog_row_metadata = DEFAULT")
	restart()
	p.plant(afterRestart)
	quality.awaitHealed("@.*", "&stage=mirror")
	p.expectProtected(hashKey, protectedInTheEnd...)
	p.expectQuery("SELECT count() FROM @_@.visits JOIN @_@.users ON who = email", "3")
	must(t, p.gather().check())

	output := []string{loader.Log(), quality.Log()}
	run := func(env []string, want int, args []string, phrases ...string) {
		t.Helper()
		out, code := runCommand(t, env, args...)
		if output = append(output, out); code != want {
			t.Errorf("%s exits with %d, want %d:\n%s", args[0], code, want, out)
		}
		expectPhrases(t, out, phrases...)
	}
	stores := append(p.kafkaArgs(), "--clickhouse", p.clickhouse.URL(p.name))
	verifying := append([]string{"verify", "--source", p.mysql.SourceURL()}, stores...)
	with := func(args []string, more string) []string { return slices.Concat(args, p.flags(more)) }
	into := func(database string) []string {
		return []string{"import", filepath.Join(p.mysql.DataDir, "binlog.000001"), "--include", p.name + ".*", "--clickhouse", p.clickhouse.URL(database)}
	}
	run(keyed(hashKey), 0, with(verifying, "@.*"), "not compared: card (masked), illness (masked), password (dropped)")
	run(nil, 2, with(verifying, "@.users @.visits --json"), "its key column email is hashed", `"verdict":"equal"`, `{"name":"who","protection":"hashed"}`)
	p.plant(unlogged + "UPDATE users SET name = 'unlogged', doc = '\"~verify\"' WHERE email = '~large'; DELETE FROM users WHERE email = '~partial'; INSERT INTO visits VALUES ('~v', '~v', 9)")
	run(keyed(hashKey), 0, with(verifying, "@.users @.visits --repair"), "repaired: 1 extra, 1 different", `name: "unlogged" in MySQL`, "repaired: 1 missing")
	run(nil, 0, with([]string{"asof", "--clickhouse", p.clickhouse.URL(p.name)}, "@.users --at now --wait 60s --json --key "+hashOf(hashKey, canary+"large")), `"name":"unlogged"`)
	run(keyed(hashKey), 0, with(append([]string{"check"}, p.captureArgs()...), protectedRules))

	p.exec("FLUSH BINARY LOGS")
	importing := into(p.name + "_import")
	run(keyed(hashKey), 0, with(importing, protectedRules))
	p.expectQuery("SELECT count() FROM @_import.history WHERE table = 'memos' AND JSONExtractString(after, 'hidden') = '"+hashOf(hashKey, canary+"moved")+"'", "1")
	// An import cannot leave out the rules that history shows.
	run(nil, 1, with(importing, "--name again"), "hashed, and no hash-key is set")
	p.query("DELETE FROM @_import.history_rows WHERE 1")
	run(keyed(hashKey), 0, importing)
	for _, service := range services {
		output = append(output, service.Log())
	}
	p.expectNoCanary(output...)

	out, code := runCommand(t, nil, into(bare.name)...)
	if code != 0 {
		t.Fatal(out)
	}
	run(keyed(hashKey), 1, with(into(bare.name), protectedRules), "with other column rules (none)")
	seen := sightings{}
	bare.awaitCapture()
	bare.searchTopics(seen)
	bare.searchClickHouse(seen)
	planted := regexp.MustCompile(`~([a-z]+)`).FindAllStringSubmatch(protectedTables+protectedWrites+partialWrites+protectedDDL+afterRestart, -1)
	for _, name := range planted {
		// The log has neither of the first two, nor on MySQL the query of CREATE ... SELECT in a session without it.
		if len(seen[canary+name[1]]) == 0 && !slices.Contains([]string{"undone", "comment", "select"}, name[1]) {
			t.Errorf("without rules, the search misses %s", name[0])
		}
	}
	for value, place := range map[string]string{
		canary + "label": "-state.main", canary + "snapshot": "-ledger.main", canary + "shadowfill": "-state.main", canary + "join": "ClickHouse",
		numberCanary + "3": "-notices." + p.name, "in hexadecimal": "-notices." + p.name,
	} {
		if !seen[value][place] {
			t.Errorf("without rules, the search misses %s in %s; it found:\n%s", value, place, seen)
		}
	}
}

func TestColumnRulesChangeOnlyOnPurpose(t *testing.T) {
	t.Parallel()
	const otherKey = "0123456789abcdef-the-second-key"
	p := newPipe(t, sharedMySQL)
	p.exec("CREATE TABLE t (id INT PRIMARY KEY, email VARCHAR(60), kind ENUM('a', 'b')); INSERT INTO t VALUES (1, 'one', 'a'), (2, NULL, 'b')")
	launch := func(key, flags string) *testbed.Service {
		return p.launchWith(keyed(key), "capture", p.captureArgs(p.flags("--start snapshot "+flags)...)...)
	}
	p.expectStop(launch("", "--mask-column @.t.emial"), "matches no column of an included table; did you mean "+p.name+".t.email?")
	p.expectStop(launch("", "--mask-column @.t.id"), "is in the key", "--hash-column "+p.name+".t.id")
	p.expectStop(launch("", "--hash-column @.t.id"), "needs a key")
	running := p.ready(launch("", ""))
	p.loader(p.mirrorArgs()...)
	p.expectProtected("")
	restart := func(key, flags string) {
		running.Kill()
		running = p.ready(launch(key, flags))
	}

	const rules = "--hash-column @.t.id --mask-column @.t.email --drop-column @.t.kind"
	restart(hashKey, rules)
	p.expectProtected(hashKey, "hashed t.id", "masked t.email", "dropped t.kind")
	want := []verify.Uncompared{{Name: "email", Protection: change.Masked}, {Name: "kind", Protection: change.Dropped}}
	// A newcomer that lacks a rule fences nobody.
	p.expectStop(launch(hashKey, "--hash-column @.t.id"), "the settings lack column rules", "--lift-rule '"+p.name+".t.email,"+p.name+".t.kind'")
	p.exec("INSERT INTO t VALUES (3, 'three', 'a')")
	p.awaitCapture()
	log := p.expectStop(launch(otherKey, rules), "no new hash would equal an old one")
	restart(otherKey, rules+" "+regexp.MustCompile(`--accept-hash-key \w+`).FindString(log))
	p.expectProtected(otherKey, "hashed t.id", "masked t.email", "dropped t.kind")

	restart("", "--mask-column @.t.email --drop-column @.t.kind --lift-rule @.t.id")
	p.expectProtected("", "masked t.email", "dropped t.kind")
	if got := p.verified(0, "@.t").Shards[0].Uncompared; !slices.Equal(got, want) {
		t.Errorf("verify did not compare %v, want %v", got, want)
	}
	restart("", "--lift-rule @.t.email,@.t.kind")
	p.expectProtected("")
	p.expectQuery("SELECT count() FROM @.history WHERE op = 'DDL' AND statement LIKE '%column rules%'", "4")
}

func TestMatrixARenameThatCaptureDidNotSeeExposesNothing(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	began, err := p.mysql.LogEnd(t.Context())
	must(t, err)
	p.plant(`CREATE TABLE people_1 (id INT PRIMARY KEY, address VARCHAR(60), kind ENUM('~label')); INSERT INTO people_1 VALUES (1, '~past', 1);
		ALTER TABLE people_1 RENAME COLUMN address TO email; RENAME TABLE people_1 TO users_1; INSERT INTO users_1 VALUES (2, '~present', 1)`)
	args := p.flags(fmt.Sprintf("--start %s:%d --shards @.users_#=@.users --mask-column @.users.email,@.users.kind", began.File, began.Offset))
	first := p.capture(args...)
	p.awaitCapture()

	p.plant(unlogged + "ALTER TABLE users_1 RENAME COLUMN email TO mail; SET sql_log_bin = 1; INSERT INTO users_1 VALUES (3, '~unlogged', 1)")
	stop := p.expectStop(first, "has lost the protected column email and gained mail", "--mask-column "+p.name+".users_1.mail")
	args = append(args, p.flags("--mask-column @.users_1.mail")...)
	second := p.capture(args...)
	epoch := last(p.awaitCapture()).GetEpoch()
	second.Kill()

	p.plant("RENAME TABLE users_1 TO clients")
	args = append(args, "--abandon-epoch", fmt.Sprint(epoch))
	gap := p.expectStop(p.launchCapture(args...), "had protected columns before the gap, and is gone after it")
	third := p.capture(append(args, p.flags("--mask-column @.clients.mail,@.clients.kind --column-gone @.users_1.*")...)...)
	p.plant("INSERT INTO clients VALUES (4, '~gap', 1)")
	p.awaitCheckpoint(func(cp *tidemarkv1.Checkpoint) bool { return cp.GetEpoch() != epoch })
	p.awaitCapture()
	if masked := slices.DeleteFunc(p.published(), func(m published) bool { return len(m.Data) == 0 || *m.Data[0]["kind"] != "****" }); len(masked) != 4 {
		t.Errorf("%d rows were published masked, want 4", len(masked))
	}
	p.expectNoCanary(stop, gap, second.Log(), third.Log())
}

func TestAMaskedColumnCannotBecomeTheKey(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.exec("CREATE TABLE t (id INT PRIMARY KEY, email VARCHAR(60) NOT NULL)")
	first := p.capture(p.flags("--mask-column @.t.email")...)
	p.plant("ALTER TABLE t DROP PRIMARY KEY, CHANGE email mail VARCHAR(60) PRIMARY KEY; INSERT INTO t VALUES (1, '~key')")
	stop := p.expectStop(first, "the column mail is in the key", "--hash-column "+p.name+".t.mail")
	p.ready(p.launchWith(keyed(hashKey), "capture", p.captureArgs(p.flags("--mask-column @.t.email --hash-column @.t.mail")...)...))
	p.awaitCapture()
	if !slices.ContainsFunc(p.published(), func(m published) bool { return strings.Contains(m.key, hashOf(hashKey, canary+"key")) }) {
		t.Error("no record has the hash in its key")
	}
	p.expectNoCanary(stop)
}

func TestASharedRuleNeedMatchInOnlyOneSource(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.exec("CREATE TABLE t_1 (id INT PRIMARY KEY, email VARCHAR(60) UNIQUE); CREATE TABLE u (email VARCHAR(60), FOREIGN KEY (email) REFERENCES t_1 (email))")
	check := func(want int, rule string, phrases ...string) {
		t.Helper()
		file := filepath.Join(t.TempDir(), "tidemark.yaml")
		text := "include: '@.*'\nhash-key: " + hashKey + "\nhash-column: [" + rule + "]\nsources:\n- {name: a, url: 'URL', shards: ['@.t_#=@.t']}\n- {name: b, url: 'URL'}\n"
		must(t, os.WriteFile(file, []byte(strings.NewReplacer("@", p.name, "URL", p.mysql.SourceURL()).Replace(text)), 0o600))
		out, code := runCommand(t, nil, "check", "--config", file)
		if expectPhrases(t, out, phrases...); code != want {
			t.Errorf("check exits with %d, want %d:\n%s", code, want, out)
		}
	}
	check(0, "@.t.email", p.name+".u.email has no column rule")
	check(1, "@.t.mail", "did you mean "+p.name+".t.email?")
}
