package main

import (
	"strings"
	"testing"
)

func TestBadSubscriptionsAreExplainedWithoutTheirSecrets(t *testing.T) {
	const url, worker = "--notify-url=http://127.0.0.1:1", "--notify-command=w"
	for _, c := range []struct{ args, secret, want string }{
		{"", "", "no subscription is set"},
		{"--notify-tables=a.b", "", "either url"},
		{url + " " + worker, "", "either url"},
		{url, "", "openssl rand"},
		{url, "hush", "must be whsec_"},
		{url, "whsec_hush", "24 to 64"},
		{"--notify-url=http://u:hush@127.0.0.1:1", "", "set TIDEMARK_NOTIFY_URL"},
		{url + "?token=hush", "", "set TIDEMARK_NOTIFY_URL"},
		{"--notify-url=127.0.0.1/hush", "", "begins with http"},
		{"--notify-secret=hush", "", "is not a flag"},
		{"--notify-command=a|b", "", "no shell"},
		{worker + " --notify-pass-env=A=hush", "", "only the names"},
		{worker + " --notify-pass-env=TIDEMARK_SOURCE", "", "none of Tidemark's own"},
		{worker + " --notify-name=a.b", "", "letters, digits"},
		{worker + " --notify-tables=orders", "", "database.table"},
		{worker + " --notify-operations=upsert", "", "insert, update"},
		{worker + " --notify-batch-size=0", "", "from 1 to"},
		{worker + " --notify-batch-bytes=1GB", "", "such as 65536"},
	} {
		t.Setenv("TIDEMARK_NOTIFY_SECRET", c.secret)
		root := newRootCommand()
		root.SetArgs(append([]string{"notify", "--kafka=127.0.0.1:1", "--data-dir", t.TempDir()}, strings.Fields(c.args)...))
		if err := root.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%+v gives %v", c, err)
		}
	}
}
