# Callers that wait through one method, at one depth, for 100 us to 1 s. Prints how long each took.
require "json"

def ask(seconds, times) = times.times { sleep seconds }
def ask_cache = ask(0.0001, 40)
def ask_index = ask(0.002, 3)
def ask_database = ask(0.03, 1)
def ask_archive = ask(1, 1)
def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

spent = Hash.new(0)
puts "ready"
$stdout.flush
$stdin.gets
100.times do |number|
  (%i[ask_cache ask_database ask_index] + (number == 50 ? [:ask_archive] : [])).each do |name|
    start = now
    send(name)
    spent[name] += now - start
  end
end
puts spent.to_json
