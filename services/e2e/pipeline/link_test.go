package pipeline_test

import (
	"io"
	"net"
	"strings"
	"testing"
)

// relay returns an address that leads to target's. answer passes on what the server sends.
func relay(t *testing.T, target func() string, answer func(client io.Writer, server net.Conn)) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer client.Close()
				server, err := net.Dial("tcp", target())
				if err != nil {
					return
				}
				defer server.Close()
				go answer(client, server)
				_, _ = io.Copy(server, client)
			}()
		}
	}()
	return listener.Addr().String()
}

// sourceThroughStallingLink returns a source URL on which each connection falls
// silent after MySQL has sent it some bytes.
func (p *pipe) sourceThroughStallingLink(bytes int64) string {
	p.t.Helper()
	address := relay(p.t, func() string { return p.mysql.Addr }, func(client io.Writer, server net.Conn) { _, _ = io.CopyN(client, server, bytes) })
	return strings.Replace(p.mysql.SourceURL(), p.mysql.Addr, address, 1)
}
