"""The other ways of doing our work, each as its own documentation shows it. All answer in log-odds of label 1."""

import numpy as np
import shap
import torch
import transformers
from captum.attr import FeatureAblation, LayerIntegratedGradients

BATCH = 10  # for captum, whose defaults of one and of everything are both slower


class Peers:
    def __init__(self, name, device):
        self.pipeline = transformers.pipeline(
            "text-classification", name, top_k=None, dtype=torch.float32, device=device
        )
        self.model, self.tokenizer = self.pipeline.model, self.pipeline.tokenizer

    def _log_odds(self, ids, **more):
        logits = self.model(ids, **more).logits
        return logits[:, 1] - logits[:, 0]

    def _ids(self, text, replacement):
        ids = self.tokenizer(text, return_tensors="pt")["input_ids"].to(self.model.device)
        baseline = ids.clone()
        baseline[:, 1:-1] = replacement
        return ids, baseline

    @torch.inference_mode()
    def masks(self, text, masks):
        """Zhou et al.'s way, one mask at a time padded to 512, but without reloading the model for each call."""
        answers = []
        for mask in masks:
            inputs = self.tokenizer(text, padding="max_length", max_length=512, return_tensors="pt").to(
                self.model.device
            )
            inputs["input_ids"][0, np.flatnonzero(mask) + 1] = self.tokenizer.mask_token_id
            answers.append(self._log_odds(inputs.pop("input_ids"), **inputs).item())
        return answers

    def shap(self, text):
        explainer = shap.Explainer(shap.models.TransformersPipeline(self.pipeline, rescale_to_logits=True))
        return explainer([text], max_evals=500, silent=True).values[0, 1:-1, 1]

    def ig(self, text):
        ids, baseline = self._ids(text, self.tokenizer.pad_token_id)
        method = LayerIntegratedGradients(self._log_odds, self.model.get_input_embeddings())
        values, _ = method.attribute(
            ids, baseline, n_steps=30, internal_batch_size=BATCH, return_convergence_delta=True
        )
        return values.sum(2)[0, 1:-1].tolist()

    def occlusion(self, text):
        ids, baseline = self._ids(text, self.tokenizer.mask_token_id)
        return FeatureAblation(self._log_odds).attribute(ids, baseline, perturbations_per_eval=BATCH)[0, 1:-1].tolist()
