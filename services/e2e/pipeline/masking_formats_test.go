package pipeline_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

func TestColumnRulesHoldInEveryFormat(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.plant(`CREATE TABLE users (email VARCHAR(60) PRIMARY KEY, n INT, card BIGINT, illness ENUM('~label', 'none'), doc JSON, password BLOB, paid DECIMAL(14,2), INDEX ((n + 1)));
		CREATE TABLE visits (who VARCHAR(60), phone VARCHAR(30));
		INSERT INTO users (email, n, card) VALUES ('~snapshot', 1, ^0); INSERT INTO visits VALUES ('~snapshot', '~keyless')`)
	rules := p.flags("--start snapshot --hash-column @.users.email,@.users.doc,@.users.paid,@.visits.who --mask-column @.users.card,@.users.illness,@.visits.phone --drop-column @.users.password")
	loader := p.loader(p.mirrorArgs()...)
	var logs []string
	for _, format := range [][]string{otherFormats[0], otherFormats[1], otherFormats[2], otherFormats[5]} {
		capture := p.ready(p.launchWith(keyed(hashKey), "capture", p.captureArgs(slices.Concat(rules, format)...)...))
		p.plant(fmt.Sprintf(`INSERT INTO users VALUES ('~insert', 1, ^1, '~label', '{"a": "~json", "b": "0123456789012345678901234567890"}', '~password', ^2.25);
			UPDATE users SET card = ^3, password = '~update' WHERE email = '~insert'; UPDATE users SET email = '~rekey%d' WHERE email = '~insert';
			INSERT INTO visits VALUES ('~rekey%[1]d', '~one'), ('~rekey%[1]d', '~other'); DELETE FROM visits WHERE phone = '~one';
			ALTER TABLE users ALTER card SET DEFAULT ^4; INSERT INTO users (email) VALUES ('~gone'); DELETE FROM users WHERE email = '~gone';
			SET binlog_row_image = MINIMAL, binlog_row_value_options = PARTIAL_JSON; INSERT INTO users (email, doc) VALUES ('~partial', '{"a": "0123456789012345678901234567890"}');
			UPDATE users SET doc = JSON_REPLACE(doc, '$.a', '~edit') WHERE email = '~partial'; DELETE FROM users WHERE email = '~partial'`, len(logs)))
		p.awaitSnapshots(snapshotIsOver)
		p.awaitCapture()
		capture.Kill()
		if logs = append(logs, capture.Log()); p.formatsInTopics()[format[1]] == 0 {
			t.Errorf("no record is in %s", format[1])
		}
	}
	p.ready(p.launchWith(keyed(hashKey), "capture", p.captureArgs(rules...)...))
	p.expectProtected(hashKey, "hashed users.email users.doc users.paid visits.who", "masked users.card users.illness visits.phone", "dropped users.password")
	p.expectQuery("SELECT count() FROM @.rejects", "0")
	p.expectNoCanary(append(logs, loader.Log())...)
}

func TestUpKeepsAggregatesOfAProtectedTable(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.plant(`CREATE TABLE users (id INT PRIMARY KEY, email VARCHAR(60), card_no VARCHAR(30), password TEXT, n INT);
		INSERT INTO users VALUES (1, '~a', '~card', '~password', 5), (2, '~a', NULL, NULL, 6)`)
	sound := aggregates{"cards": "SELECT COUNT(card_no) AS cards, SUM(n) AS n FROM @.users WHERE email IS NOT NULL"}
	declared := p.declare(aggregates{
		"cards":    sound["cards"],
		"by_email": "SELECT email, SUM(n) AS n FROM @.users GROUP BY email",
		"by_card":  "SELECT card_no, COUNT(*) FROM @.users GROUP BY card_no",
	})
	up := p.ready(p.launchWith(keyed(hashKey), "up", slices.Concat(declared, p.kafkaArgs(),
		[]string{"--source", p.mysql.SourceURL(), "--clickhouse", p.clickhouse.URL(p.name), "--data-dir", t.TempDir()},
		p.flags("--include @.* --drop-column @.users.password --mask-column @.*.card_* --hash-column @.users.email"))...))
	p.plant("INSERT INTO users VALUES (3, '~b', '~other', NULL, 7); UPDATE users SET email = '~b' WHERE id = 2")
	p.expectAggregates(sound)
	p.expectQuery("SELECT n FROM @_@.by_email WHERE email = '"+hashOf(hashKey, canary+"b")+"'", "13")
	_, err := p.clickhouse.Query(t.Context(), "SELECT * FROM "+p.name+"_"+p.name+".by_card")
	expectPhrases(t, fmt.Sprint(err), "`card_no` is masked")
	p.expectNoCanary(up.Log())
}

func TestARuleThatMissesWhatIsCapturedIsNoticed(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.exec("CREATE TABLE users (id INT PRIMARY KEY, email TEXT); CREATE TABLE user (id INT PRIMARY KEY, email TEXT)")
	launch := func(flags string) *testbed.Service {
		return p.launch("capture", slices.Concat(p.kafkaArgs(), []string{"--source", p.mysql.SourceURL()}, p.flags("--start latest --mask-column @.user.email "+flags))...)
	}
	p.expectStop(launch("--include @.users"), "matches no column of an included table; did you mean "+p.name+".users.email?")
	expectPhrases(t, p.ready(launch("--include @.* --exclude @.user")).Log(), "protects no column that is captured now")
}

func TestAMaskedEnumNeedsNoKeyToGetPastDDLAfterARestart(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{Stock: true}))
	p.plant("CREATE TABLE t (id INT PRIMARY KEY, kind ENUM('~one', '~two'), tags SET('~a', '~b'), old INT); INSERT INTO t VALUES (1, 1, 1, 1)")
	rules := p.flags("--start snapshot --mask-column @.t.kind --drop-column @.t.tags")
	first := p.capture(rules...)
	p.loader(p.mirrorArgs()...)
	p.expectProtected("", "masked t.kind", "dropped t.tags")
	first.Kill()
	p.plant("INSERT INTO t VALUES (2, 2, 3, 2); ALTER TABLE t DROP old; INSERT INTO t VALUES (3, NULL, 2)")
	second := p.capture(rules...)
	p.awaitCapture()
	p.expectProtected("", "masked t.kind", "dropped t.tags")
	p.expectNoCanary(first.Log(), second.Log())
	second.Kill()

	p.capture(p.flags("--start snapshot --lift-rule @.t.kind,@.t.tags")...)
	p.awaitSnapshots(snapshotIsOver)
	p.exec("INSERT INTO t VALUES (4, 2, 3)")
	p.awaitCapture()
	p.expectProtected("")
}
