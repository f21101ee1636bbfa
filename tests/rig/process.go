package rig

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Process is a running server.
type Process struct {
	Client
	// Address is the host and port that it listens on.
	Address string

	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
}

// FreeAddress returns a loopback address that nothing listens on.
func FreeAddress() string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	defer l.Close()
	return l.Addr().String()
}

// Command says how to start a server.
type Command struct {
	// Program is a path, or a name on PATH.
	Program string
	Args    []string
	Env     []string
	// Dir takes the log.
	Dir     string
	Address string
	// Ready is a path that answers 200 once the server is up. If it is empty, the
	// server is up once it accepts a connection.
	Ready string
}

// Start starts a server and waits until it is up.
func Start(c Command) (*Process, error) {
	log, err := os.CreateTemp(c.Dir, filepath.Base(c.Program)+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &Process{NewClient("http://" + c.Address), c.Address, exec.Command(c.Program, c.Args...), log.Name(), make(chan struct{})}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append(Environment(), c.Env...), log, log
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := p.cmd.Start(); err != nil {
		return nil, fmt.Errorf("%w; docs/development.md says how to install it", err)
	}
	go func() {
		_ = p.cmd.Wait() // ExitCode tells.
		close(p.exited)
	}()
	for deadline := time.Now().Add(time.Minute); !p.up(c.Ready); {
		select {
		case <-p.exited:
		case <-time.After(5 * time.Millisecond):
			if time.Now().Before(deadline) {
				continue
			}
		}
		p.Kill()
		return nil, fmt.Errorf("%s did not start:\n%s", c.Program, p.Log())
	}
	return p, nil
}

// Environment returns this process's, without what could steer silt or the AWS SDK
// to anything outside the test.
func Environment() []string {
	env := []string{"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull}
	for _, v := range os.Environ() {
		if !strings.HasPrefix(v, "AWS_") && !strings.HasPrefix(v, "SILT_") {
			env = append(env, v)
		}
	}
	return env
}

func (p *Process) up(path string) bool {
	if path == "" {
		conn, err := net.Dial("tcp", p.Address)
		return err == nil && conn.Close() == nil
	}
	_, err := OK(p.Do(http.MethodGet, path, nil))
	return err == nil
}

// Log returns what the process has printed.
func (p *Process) Log() string {
	data, _ := os.ReadFile(p.logPath) // It only explains a failure.
	return string(data)
}

// Kill ends the process and its children as kill -9 does.
func (p *Process) Kill() {
	select {
	case <-p.exited:
	default:
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // It may have just exited.
		<-p.exited
	}
}

// Stop asks the process to end, and returns its exit code.
func (p *Process) Stop() int {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // It may have exited.
	select {
	case <-p.exited:
	case <-time.After(time.Minute):
		p.Kill()
	}
	return p.cmd.ProcessState.ExitCode()
}

// CPU returns the time that the process's threads have run. It needs Linux.
func (p *Process) CPU() (total time.Duration, err error) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.cmd.Process.Pid)) // The pattern is valid.
	for _, file := range files {
		var ns int64
		if data, err := os.ReadFile(file); err == nil {
			_, _ = fmt.Sscan(string(data), &ns) // A thread that has ended counts nothing.
		}
		total += time.Duration(ns)
	}
	if total == 0 {
		err = errors.New("CPU time needs Linux's /proc/<pid>/task/*/schedstat")
	}
	return total, err
}

// PeakMemory returns the most bytes that the process has had resident. It needs
// Linux.
func (p *Process) PeakMemory() (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	kb, err := strconv.ParseInt(strings.Fields(rest + " none")[0], 10, 64)
	return kb << 10, err
}
