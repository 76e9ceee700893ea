# usage: script.rb MODE [SIZE]
require "json"

SIZE = ARGV[1].to_f
TRUTH = []

def clock = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

def spin
  turn = 0
  turn += 1 while turn < 20_000 # the hot line
end

def burn(seconds)
  start = clock
  spin while clock - start < seconds
  clock - start
end

def witness
  TRUTH << caller_locations(1).reverse.map { [_1.label, _1.path, _1.lineno] }
  burn(0.03)
end

module Greeting
  def self.on_module = witness
  def mixed_in = witness
end

module Shop
  class Cart
    include Greeting
    def initialize = witness
    def self.on_class = witness
    define_method(:defined_by_block) { witness }
    def method_missing(*) = witness

    def blocks
      [1].each { [2].each_slice(1) { witness } }
    end

    def rescues
      raise "on purpose"
    rescue StandardError
      witness
    end
  end
end

def shapes
  cart = Shop::Cart.new
  Shop::Cart.on_class
  Greeting.on_module
  cart.mixed_in
  cart.defined_by_block
  cart.blocks
  cart.rescues
  cart.unknown
  Class.new { def anonymous = witness }.new.anonymous
  -> { witness }.call
  eval("#{"x = 1\n" * 1000}witness", binding, "large.rb")
  Fiber.new { witness }.resume
  named = Queue.new
  worker = Thread.new { named.pop && witness }
  worker.name = "a worker with a long name"
  named << true
  worker.join
  puts JSON.generate(TRUTH)
end

def large = burn(SIZE * 0.05)

def small
  start = clock
  ("x" * 1000).gsub("x", "y") while clock - start < SIZE * 0.02
  clock - start
end

def failures
  start = clock
  while clock - start < SIZE * 0.03
    catch(:out) { [1].each { throw :out } }
    Integer("x") rescue nil
  end
  clock - start
end

def shares
  used = Hash.new(0)
  10.times { %w[large small failures].each { used["Object##{_1}"] += send(_1) } }
  puts JSON.generate(used)
end

def recycle
  40.times do |number|
    name = format("made_%02d", number)
    holder = Class.new { class_eval("def #{name} = burn(0.01)") }
    holder.new.send(name)
    GC.start
  end
end

def collect
  before = GC.stat
  kept = Array.new(500_000) { "x" * 10 }
  10.times { Array.new(300_000) { "y" * 10 }; GC.start }
  puts JSON.generate(%i[marking_time sweeping_time time].to_h { [_1, (GC.stat[_1].to_i - before[_1].to_i) / 1e3] })
  kept.clear
end

def ractors
  Warning[:experimental] = false
  all = { "first" => 0.6, "second" => 0.3 }.to_h do |name, seconds|
    [name, Ractor.new(seconds, name: name) { burn(_1) }]
  end
  puts JSON.generate(all.transform_values { _1.respond_to?(:value) ? _1.value : _1.take })
end

def contend
  Array.new(2) { Thread.new { burn(0.4) } }.each(&:join)
end

def down(depth) = depth > 1 ? down(depth - 1) : burn(1e9)
def deep = down(SIZE)

$stdout.sync = true
puts "ready"
$stdin.gets unless ARGV[0] == "deep"
send(ARGV[0])
