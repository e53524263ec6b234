package pipeline_test

import (
	"io"
	"net"
	"strings"
)

// sourceThroughStallingLink returns a source URL on which each connection falls
// silent after MySQL has sent it some bytes.
func (p *pipe) sourceThroughStallingLink(bytes int64) string {
	p.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(p.t, err)
	p.t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer client.Close()
				server, err := net.Dial("tcp", p.mysql.Addr)
				if err != nil {
					return
				}
				defer server.Close()
				go func() { _, _ = io.CopyN(client, server, bytes) }()
				_, _ = io.Copy(server, client)
			}()
		}
	}()
	return strings.Replace(p.mysql.SourceURL(), p.mysql.Addr, listener.Addr().String(), 1)
}
