package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"time"

	"github.com/siltdb/silt/tests/rig"
	"github.com/siltdb/silt/tests/workload"
)

// record saves what a Prometheus sends of node-exporter and of itself.
func record(dir, file string, length time.Duration) error {
	if file == "" {
		return errors.New("-record needs -capture, the file to write")
	}
	var (
		mu        sync.Mutex
		recording []byte
	)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		recording = workload.AppendRecord(recording, body)
	}))
	defer receiver.Close()
	node, err := rig.NodeExporter(dir)
	if err != nil {
		return err
	}
	defer node.Kill()
	address := rig.FreeAddress()
	prometheus, err := rig.Prometheus(dir, address, fmt.Sprintf(`
global: {scrape_interval: 5s}
scrape_configs:
- {job_name: node, static_configs: [{targets: [%q]}]}
- {job_name: prometheus, static_configs: [{targets: [%q]}]}
remote_write: [{url: %q}]`, node.Address, address, receiver.URL))
	if err != nil {
		return err
	}
	time.Sleep(length)
	prometheus.Stop()
	mu.Lock()
	defer mu.Unlock()
	return os.WriteFile(file, recording, 0o600)
}
