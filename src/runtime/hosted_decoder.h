// A language model as Qualcomm's runner in ExecuTorch calls it, with the KV cache in the host's hands. For n tokens in
// a context of C, a method takes the tokens [1, n], a mask [1, 1, n, C], the positions [1, n], each layer's past keys
// [1, heads, width, C - n], and each layer's past values [1, heads, C - n, width]. It gives the logits of all n, and
// the new keys and values in that order and those layouts.
#pragma once

#include "runtime/runner.h"

namespace ptec::inline runtime {

// For a chunk of a prompt, and for one token.
constexpr std::string_view hosted_methods[] = {"prefill_forward", "kv_forward"};

// For `tokens` after a cache with room for `past` positions, of which `stored` are filled.
Tensor host_mask(int64_t tokens, int64_t past, int64_t stored);
// What a method with these inputs is given for some tokens, which are padded, after `stored` others. The session holds
// the caches.
Tensors hosted_inputs(const Types& ports, Ints tokens, int64_t stored, Session& session);

bool is_hosted_decoder(const pte::Program& program);
// A decoder like any other, forward(tokens, first position), that calls those two methods as the runner does. Refuses
// methods that the runner could not call.
Method host_decoder(Runner prefill, Runner decode);

}  // namespace ptec::inline runtime
