package host

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// Ports come from below the kernel's ephemeral range, so that no outgoing
// connection can take a server's port while that server restarts.
const (
	lowestPort  = 12000
	highestPort = 32000
)

// handedOut has the ports already returned, whose servers may not listen yet.
var handedOut sync.Map

// Loopback returns the loopback address with the given port.
func Loopback(port int) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
}

// CheckPort returns an error unless a server could listen on the loopback port.
func CheckPort(port int) error {
	listener, err := net.Listen("tcp", Loopback(port))
	if err != nil {
		return err
	}
	return listener.Close()
}

// FreePort returns an unused loopback port, never the same one twice.
func FreePort() (int, error) {
	var err error
	for range 1000 {
		port := lowestPort + rand.IntN(highestPort-lowestPort)
		if _, taken := handedOut.LoadOrStore(port, true); taken {
			continue
		}
		if err = CheckPort(port); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("no free loopback port from %d to %d: %w", lowestPort, highestPort, err)
}
