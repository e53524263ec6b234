package pipeline_test

import (
	"testing"
	"time"
)

func TestGoneRowsThatAMirrorNeverHadAreRemoved(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.exec("CREATE TABLE unwritten (id INT PRIMARY KEY); CREATE TABLE keyless (id INT)")
	p.capture("--start", "snapshot")
	p.loader("--mirror", "*.*")
	j := p.quality()
	j.await("ready", "*", time.Now(), "&stage=mirror") // although the stream has had no change
	j.Kill()

	// The mirror gives up its rows when the key changes, and other consumers need not.
	p.exec(cascading("rekeyed", 2) + "DELETE FROM parent WHERE id = 1; ALTER TABLE rekeyed DROP PRIMARY KEY, ADD PRIMARY KEY (v)")
	p.quality().awaitHealed("@.rekeyed", "&stage=mirror")
	p.expectQuery("SELECT op, JSONExtractString(key, 1) FROM @.history WHERE table = 'rekeyed' AND op IN ('SNAPSHOT', 'DELETE') ORDER BY gsn FORMAT TSVRaw", "SNAPSHOT\ta/\"\\2\nDELETE\ta/\"\\1")
	p.expectQuery("SELECT id FROM @_@.rekeyed", "2")
}
